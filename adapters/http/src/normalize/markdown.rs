//! For a provider that keeps a document, and writes its Markdown anew.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

/// Its words and the targets of its links, without emphasis, bullets or escapes.
pub(super) fn shown(markdown: &str) -> String {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let (mut text, mut links) = (String::new(), Vec::new());
    for event in Parser::new_ext(markdown, options) {
        match event {
            Event::Text(part) | Event::Code(part) | Event::Html(part) | Event::InlineHtml(part) => {
                text.push_str(&part)
            }
            Event::TaskListMarker(is_done) => text.push_str(if is_done { "[x] " } else { "[ ] " }),
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                links.push((text.len(), dest_url))
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                let Some((start, target)) = links.pop() else { continue };
                // A bare address may have been made a link.
                let label = text.get(start..).unwrap_or_default();
                if !matches!(target.strip_suffix(label), Some("" | "http://" | "https://" | "mailto:")) {
                    text.push_str(&format!("({target})"));
                }
            }
            Event::Start(Tag::Emphasis | Tag::Strong) | Event::End(TagEnd::Emphasis | TagEnd::Strong) => {}
            Event::Start(Tag::Strikethrough) | Event::End(TagEnd::Strikethrough) => text.push('~'),
            _ => text.push(' '),
        }
    }
    Vec::from_iter(text.split_whitespace()).join(" ")
}
