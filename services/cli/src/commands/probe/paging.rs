//! Whether a lookup gets to the end of its list. Only a list of more than one page can show that.

use pubtx_contract::{Call, Class, Span, Unmetered};
use pubtx_http::Outline;
use tokio::time::sleep;

use super::session::{PAUSE, Session};
use super::trials::{Finding, Verdict, finding};

/// Past the largest usual page.
const FULL_FILL: u16 = 110;
const BRIEF_FILL: u16 = 2;
const BETWEEN_LOOKS: u16 = 10;

/// Whether a list that ends too soon would pass for a proof of absence, or was meant to.
fn decides_resends(outline: &Outline) -> bool {
    outline.lists_all && outline.settle.is_some() && outline.lag.is_some()
}

pub fn most_filled(fill: Option<u16>, outline: &Outline) -> u16 {
    fill.unwrap_or(if decides_resends(outline) { FULL_FILL } else { BRIEF_FILL })
}

/// Unless it is told how many to create, it stops once the list has a second page.
async fn fill_a_page(session: &Session, fill: Option<u16>) -> anyhow::Result<()> {
    for made in 1..=most_filled(fill, &session.outline) {
        let sample = session.fresh("filler")?;
        if session.create(&sample).await.class != Class::Accepted {
            break;
        }
        if fill.is_none() && made % BETWEEN_LOOKS == 0 {
            let scan = session.look_up(&sample).await;
            if scan.list.pages.iter().filter(|page| !page.is_empty()).count() > 1 {
                break;
            }
        }
    }
    Ok(())
}

/// Looks up everything that the probe has made, oldest and newest, so that paging which stops short at either end
/// shows.
pub async fn run(session: &Session, fill: Option<u16>) -> anyhow::Result<Finding> {
    fill_a_page(session, fill).await?;
    sleep((session.outline.lag.unwrap_or_default() + Span::TICK).to_std()).await;
    let (mut missing, mut doubt, mut pages) = (session.accepted()?, None, 0);
    let (made, outline) = (missing.len(), &session.outline);
    // Without a declared lag, a list may be late and still keep its promise.
    for pause in if session.outline.lag.is_some() { &[0][..] } else { &[0, 5, 25] } {
        sleep(PAUSE * *pause).await;
        let began = Unmetered.now();
        doubt = None;
        for sample in std::mem::take(&mut missing) {
            let scan = session.look_up_from(began, &sample).await;
            pages = scan.list.pages.iter().filter(|page| !page.is_empty()).count().max(pages);
            // A scan that has found its item is not made twice, which is no fault of the list.
            let lacks_second_scan =
                scan.list.can_skip() && scan.list.second_scan.is_none() && scan.incomplete.is_none();
            doubt = doubt.or(session.doubt_about(&scan).filter(|_| !lacks_second_scan));
            missing.extend(scan.ours.is_empty().then_some(sample));
        }
        if missing.is_empty() {
            break;
        }
    }
    let found = format!("found {} of the {made} that it made", made - missing.len());
    let (observed, is_kept) = match doubt {
        Some(doubt) => (format!("{found}; {doubt}"), Some(false)),
        None if !missing.is_empty() => {
            (format!("{found}, yet the list seemed to end at page {pages}"), Some(false))
        }
        None if pages > 1 => (format!("{found}, in {pages} pages"), Some(true)),
        None if outline.may_be_partial => {
            (format!("{found} on one page, and the profile gives neither `next` nor `single_page`"), None)
        }
        None if !outline.has_next && made > FULL_FILL.into() => {
            (format!("{found}, on its one page"), Some(true))
        }
        None => (format!("{found} on one page; raise --fill past a page to test this"), None),
    };
    let finding = finding("Does the lookup page to the end?", "a scan finds everything", observed, is_kept);
    let is_untested = is_kept.is_none() && decides_resends(outline);
    Ok(Finding { verdict: if is_untested { Verdict::Untested } else { finding.verdict }, ..finding })
}
