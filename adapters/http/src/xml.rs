//! XML as JSON, so that pointers, conditions and comparisons serve both.

use std::collections::BTreeMap;

use pubtx_contract::{Json, MAX_DEPTH};
use quick_xml::errors::IllFormedError::MissingEndTag;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

#[derive(Default)]
struct Element {
    name: String,
    text: String,
    /// Attributes under `@NAME`, and child elements under their names without a prefix.
    members: BTreeMap<String, Vec<Json>>,
}

impl Element {
    fn open(tag: &BytesStart<'_>) -> Option<Self> {
        let text = |bytes: &[u8]| str::from_utf8(bytes).ok().map(str::to_owned);
        let mut element = Self { name: text(tag.local_name().as_ref())?, ..Self::default() };
        for attribute in tag.attributes() {
            let attribute = attribute.ok()?;
            if attribute.key.as_namespace_binding().is_none() {
                let value = attribute.normalized_value(XmlVersion::Implicit1_0).ok()?;
                element.add(
                    format!("@{}", text(attribute.key.local_name().as_ref())?),
                    Json::String(value.into()),
                );
            }
        }
        Some(element)
    }

    fn add(&mut self, name: String, value: Json) {
        self.members.entry(name).or_default().push(value);
    }

    fn close(mut self) -> (String, Json) {
        if self.members.is_empty() {
            return (self.name, Json::String(self.text));
        }
        let has_children = self.members.keys().any(|name| !name.starts_with('@'));
        // Between elements, whitespace is only layout.
        if !has_children || !self.text.trim().is_empty() {
            self.members.insert("#text".into(), vec![Json::String(self.text)]);
        }
        let members = self.members.into_iter().map(|(name, values)| {
            (name, <[Json; 1]>::try_from(values).map_or_else(Json::Array, |[one]| one))
        });
        (self.name, Json::Object(members.collect()))
    }
}

/// An object whose one member is the root element. `None` for HTML, and for what is cut off, has a DTD or is
/// otherwise not plain XML.
pub(crate) fn parse(text: &str) -> Option<Json> {
    let (mut reader, mut open) = (Reader::from_str(text), vec![Element::default()]);
    reader.config_mut().expand_empty_elements = true;
    loop {
        let depth = open.len();
        let text = &mut open.last_mut()?.text;
        match reader.read_event().ok()? {
            Event::Start(tag) if depth <= 2 * MAX_DEPTH => open.push(Element::open(&tag)?),
            Event::End(_) => {
                let (name, value) = open.pop()?.close();
                open.last_mut()?.add(name, value);
            }
            Event::Text(piece) => text.push_str(&piece.xml10_content().ok()?),
            Event::CData(piece) => text.push_str(&piece.xml10_content().ok()?),
            Event::GeneralRef(entity) => match entity.resolve_char_ref().ok()? {
                Some(letter) => text.push(letter),
                None => text.push_str(resolve_xml_entity(&entity.decode().ok()?)?),
            },
            Event::Comment(_) | Event::Decl(_) | Event::PI(_) => {}
            Event::Start(_) | Event::Empty(_) | Event::DocType(_) => return None,
            Event::Eof => break,
        }
    }
    let [document] = <[Element; 1]>::try_from(open).ok()?;
    let roots =
        Vec::from_iter(document.members.iter().flat_map(|(name, values)| values.iter().map(move |_| name)));
    let is_document =
        matches!(roots[..], [root] if !root.eq_ignore_ascii_case("html")) && document.text.trim().is_empty();
    is_document.then(|| document.close().1)
}

/// Whether a parsed document has a usual sign of an error, which some APIs send with a 200.
pub(crate) fn tells_of_error(element: &Json) -> bool {
    let is_among =
        |text: &str, words: &[&str]| words.iter().any(|word| text.trim().eq_ignore_ascii_case(word));
    let Json::Object(members) = element else { return false };
    members.iter().any(|(name, value)| {
        let (name, text) = (name.trim_start_matches('@'), value.scalar());
        if is_among(name, &["error", "errors", "err", "fault"]) {
            !text.is_some_and(|text| is_among(text, &["", "0", "false"]))
        } else if is_among(name, &["status", "stat", "result", "ack"])
            && let Some(text) = text
        {
            is_among(text, &["error", "fail", "failed", "failure"])
        } else {
            tells_of_error(value)
        }
    })
}

/// Whether a request's document is well formed. Unlike an answer, it may have a DTD or be XHTML.
pub(crate) fn check(document: &str) -> Result<(), quick_xml::Error> {
    let (mut reader, mut open) = (Reader::from_str(document), Vec::new());
    reader.config_mut().expand_empty_elements = true;
    loop {
        match reader.read_event()? {
            Event::Start(tag) => {
                tag.attributes().try_for_each(|attribute| attribute.map(drop))?;
                open.push(String::from_utf8_lossy(tag.name().as_ref()).into_owned());
            }
            Event::End(_) => drop(open.pop()),
            Event::Eof => return open.pop().map_or(Ok(()), |name| Err(MissingEndTag(name).into())),
            _ => {}
        }
    }
}

/// Fit for an element's text and for an attribute. `None` if it has a character that XML 1.0 has no spelling for.
pub(crate) fn escape(text: &str) -> Option<String> {
    let is_legal = |letter| matches!(letter, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..);
    // A parser would turn these into spaces or other line ends.
    let kept = [('\t', "&#9;"), ('\n', "&#10;"), ('\r', "&#13;")];
    let escaped = kept.iter().fold(quick_xml::escape::escape(text).into_owned(), |text, (letter, entity)| {
        text.replace(*letter, entity)
    });
    text.chars().all(is_legal).then_some(escaped)
}
