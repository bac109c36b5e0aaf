//! Cutting a plan into as few calls as the limits allow.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use prost::Message;
use pubtx_proto::{MAX_BATCH_BYTES, MAX_BATCH_REQUESTS, PlanStep};

use crate::Packed;

pub(crate) struct Part {
    pub steps: Range<usize>,
    /// The earlier steps that it cannot be checked without.
    pub givers: BTreeSet<usize>,
    /// It names no step of another part.
    pub stands_alone: bool,
}

/// What the cutting needs of a step. Other steps are given by their places.
struct Outline {
    bytes: usize,
    givers: Box<[usize]>,
    /// The first that it names, or itself.
    earliest: usize,
}

pub(crate) fn name_of(step: PlanStep) -> String {
    step.request.unwrap_or_default().publish_intent_id
}

/// Also gives how many bytes all names take in a call.
fn outlines(steps: &Packed<PlanStep>) -> (Vec<Outline>, usize) {
    let (mut places, mut outlines, mut names) = (HashMap::new(), Vec::with_capacity(steps.len()), 0);
    for (place, step) in steps.iter().enumerate() {
        let (bytes, request) = (step.encoded_len() + 8, step.request.unwrap_or_default());
        let givers = request.inputs.iter().map(|input| &*input.publish_intent_id).chain(request.subject());
        let givers: Box<[usize]> = givers.filter_map(|name| places.get(name).copied()).collect();
        let awaited = request.after.iter().filter_map(|name| places.get(&**name));
        let earliest = givers.iter().chain(awaited).copied().fold(place, usize::min);
        names += request.publish_intent_id.len() + 3;
        places.insert(request.publish_intent_id.into_boxed_str(), place);
        outlines.push(Outline { bytes, givers, earliest });
    }
    (outlines, names)
}

/// Each ends before a step that needs no earlier one, where there is such a step. It leaves room for what is brought along.
pub(crate) fn parts(steps: &Packed<PlanStep>) -> Vec<Part> {
    let (steps, names) = outlines(steps);
    // For each step: the earliest that it or a later one needs.
    let mut reach = vec![steps.len(); steps.len() + 1];
    for (place, step) in steps.iter().enumerate().rev() {
        reach[place] = reach[place + 1].min(step.earliest);
    }
    let room = MAX_BATCH_BYTES.saturating_sub(names + (1 << 20));
    let (mut parts, mut start) = (Vec::new(), 0);
    while start < steps.len() || parts.is_empty() {
        let (mut end, mut count, mut bytes) = (start, 0, 0);
        while let Some(step) = steps.get(end) {
            let brought = step.givers.iter().filter(|place| **place < start);
            for one in brought.map(|place| &steps[*place]).chain([step]) {
                count += 1;
                bytes += one.bytes;
            }
            if end > start && (count > MAX_BATCH_REQUESTS || bytes > room) {
                break;
            }
            end += 1;
        }
        let end = ((start + end).div_ceil(2).max(start + 1)..=end)
            .rev()
            .find(|cut| reach[*cut] >= *cut)
            .unwrap_or(end);
        let own = &steps[start..end];
        parts.push(Part {
            steps: start..end,
            givers: own
                .iter()
                .flat_map(|step| &step.givers)
                .copied()
                .filter(|place| *place < start)
                .collect(),
            stands_alone: own.iter().all(|step| step.earliest >= start),
        });
        start = end;
    }
    parts
}

#[cfg(test)]
mod tests {
    use pubtx_proto::PublishRequest;

    use super::*;

    fn cut(count: usize, waits: fn(usize) -> bool) -> Vec<(Range<usize>, bool)> {
        let step = |place: usize| {
            let after = Vec::from_iter(waits(place).then(|| (place - 1).to_string()));
            let request =
                PublishRequest { publish_intent_id: place.to_string(), after, ..Default::default() };
            PlanStep { request: Some(request), ..Default::default() }
        };
        parts(&(0..count).map(step).collect())
            .into_iter()
            .map(|part| (part.steps, part.stands_alone))
            .collect()
    }

    #[test]
    fn a_long_plan_is_cut_between_its_publications() {
        assert_eq!(
            cut(2100, |place| !place.is_multiple_of(3)),
            [(0..999, true), (999..1998, true), (1998..2100, true)]
        );
        assert_eq!(cut(1500, |place| place > 0), [(0..1000, true), (1000..1500, false)]);
        assert_eq!(cut(0, |_| false), [(0..0, true)]);
    }
}
