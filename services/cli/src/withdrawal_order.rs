//! A step is withdrawn once all that waited for it is, and otherwise at once.

use std::collections::{BTreeSet, HashMap};

use pubtx_proto as pb;

/// How many intents one request may wait for.
const MAX_AFTER: usize = 256;

/// Takes the steps last first.
pub struct Order<'a> {
    /// By a step's intent id: the withdrawals that have to come before its own.
    before: HashMap<&'a str, BTreeSet<String>>,
    /// Some step has more behind it than a request can name, so each withdrawal waits for the one before.
    is_serial: bool,
    latest: BTreeSet<String>,
}

fn prerequisites(step: &pb::Transaction) -> impl Iterator<Item = &str> {
    let inputs = step.inputs.iter().map(|input| &input.publish_intent_id);
    step.after.iter().chain(inputs).map(String::as_str).chain(step.subject())
}

impl<'a> Order<'a> {
    pub fn of(steps: &'a [pb::Transaction]) -> Self {
        let tied = steps.iter().filter(|step| prerequisites(step).next().is_some()).count();
        Self { before: HashMap::new(), is_serial: tied > MAX_AFTER, latest: BTreeSet::new() }
    }

    /// Adds to a new `withdrawal` what it waits for. A step with none, or with one that was recorded earlier, passes that
    /// on to the steps before it.
    pub fn place(&mut self, step: &'a pb::Transaction, withdrawal: Option<(&mut pb::PublishRequest, bool)>) {
        let mut before = match self.is_serial {
            true => std::mem::take(&mut self.latest),
            false => self.before.remove(&*step.publish_intent_id).unwrap_or_default(),
        };
        if let Some((request, is_repeat)) = withdrawal {
            if !is_repeat {
                request.after.extend(std::mem::take(&mut before));
            }
            // One that is done holds nothing back.
            if step.outcome() != pb::Outcome::Withdrawn {
                before.insert(request.publish_intent_id.clone());
            }
        }
        if self.is_serial {
            self.latest = before;
        } else {
            prerequisites(step)
                .for_each(|earlier| self.before.entry(earlier).or_default().extend(before.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Order, pb};

    #[test]
    fn a_withdrawal_waits_only_for_those_of_the_steps_that_waited_for_its_own() {
        let step = |name: &str, after: &[&str]| pb::Transaction {
            publish_intent_id: name.into(),
            after: after.iter().map(ToString::to_string).collect(),
            ..Default::default()
        };
        let steps = [
            step("release", &[]),
            step("earlier", &["release"]),
            step("stays", &["release"]),
            step("post", &["stays", "earlier"]),
            step("alone", &[]),
        ];
        let (mut order, mut waits) = (Order::of(&steps), Vec::new());
        for step in steps.iter().rev() {
            let name = &*step.publish_intent_id;
            let mut request = pb::PublishRequest { publish_intent_id: name.into(), ..Default::default() };
            order.place(step, (name != "stays").then_some((&mut request, name == "earlier")));
            waits.push(request.after.join(" "));
        }
        assert_eq!(waits, ["", "", "", "", "earlier post"]);
    }
}
