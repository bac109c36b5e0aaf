//! Outcomes over time, as stacked bars in inline SVG.

use maud::{Markup, html};
use pubtx_contract::{Span, Time};
use pubtx_ledger::MinuteCount;
use pubtx_proto as pb;

use super::layout::tone;
use pubtx_words as words;

const BARS: i64 = 30;
const TONES: [(&str, &str); 4] =
    [("verified", "verified"), ("held", "held"), ("failed", "failed"), ("ended", "cancelled or closed")];
const LEFT: f64 = 56.0;
const TOP: f64 = 10.0;
const WIDTH: f64 = 1000.0;
const HEIGHT: f64 = 150.0;

/// The start of the first of the bars that end with the one holding `now`.
pub(super) fn start(now: Time, bar: Span) -> Time {
    now.floor_to(bar) - bar * (BARS - 1)
}

pub(super) fn draw(counts: &[MinuteCount], start: Time, bar: Span) -> Markup {
    let mut bars = [[0; TONES.len()]; BARS as usize];
    for count in counts {
        let tone = tone(pb::State::try_from(count.state as i32).unwrap_or_default());
        let place = usize::try_from((count.start - start).as_millis() / bar.as_millis())
            .ok()
            .zip(TONES.iter().position(|(class, _)| *class == tone));
        if let Some(cell) = place.and_then(|(index, layer)| bars.get_mut(index)?.get_mut(layer)) {
            *cell += count.count;
        }
    }
    let tallest = bars.iter().map(|bar| bar.iter().sum::<i64>()).max().unwrap_or(0).max(2);
    let (peak, step) = (tallest + tallest % 2, WIDTH / BARS as f64);
    let level = |count: i64| TOP + HEIGHT - HEIGHT * count as f64 / peak as f64;
    html! {
        svg.chart viewBox="0 0 1060 185" role="img" aria-label="Outcomes over time" {
            @for count in [0, peak / 2, peak] {
                line x1=(LEFT) x2=(LEFT + WIDTH) y1=(level(count)) y2=(level(count)) {}
                text x=(LEFT - 8.0) y=(level(count) + 4.0) text-anchor="end" { (count) }
            }
            @for (index, layers) in bars.iter().enumerate() {
                @let (x, time) = (LEFT + step * index as f64, words::utc(start + bar * index as i64, "%R"));
                @for (layer, (class, name)) in TONES.iter().enumerate().filter(|(layer, _)| layers[*layer] > 0) {
                    @let below: i64 = layers[..layer].iter().sum();
                    rect.(class) x=(x + 3.0) width=(step - 6.0) y=(level(below + layers[layer])) height=(level(0) - level(layers[layer])) {
                        title { (time) " UTC: " (layers[layer]) " " (name) }
                    }
                }
                @if index % 5 == 4 { text x=(x + step / 2.0) y=(TOP + HEIGHT + 18.0) text-anchor="middle" { (time) } }
            }
        }
        p.legend { @for (class, name) in TONES { span.badge.(class) { (name) } } }
    }
}
