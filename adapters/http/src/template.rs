//! Text with placeholders, each encoded for where it lands.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use pubtx_contract::{Invalid, Json};
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use crate::urls::same_origin;
pub(crate) use crate::variable::{Values, Variable};

pub(crate) const MAX_URL_BYTES: usize = 8192;
pub(crate) const UNRESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Clone, Debug, PartialEq, Eq)]
enum Part {
    Text(String),
    Variable(Variable, Style),
}

/// What follows a bar in a placeholder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Style {
    Plain,
    /// It is percent-encoded already.
    Encoded,
    /// Its slashes separate path segments.
    Path,
    /// In a body, it is a number.
    Number,
    /// It is the JSON text of its value.
    Json,
}

const STYLES: [(&str, Style); 4] = [
    ("|encoded", Style::Encoded),
    ("|path", Style::Path),
    ("|number", Style::Number),
    ("|json", Style::Json),
];
/// All that cannot end a path segment or a query value, and `%`.
const ENCODED_ALREADY: &AsciiSet = &UNRESERVED.remove(b'%').remove(b'+').remove(b':').remove(b'@');

/// # Template
///
/// Text with placeholders. Write `{{` and `}}` for literal braces.
///
/// These work anywhere in an operation: in a `path`, `headers`, `body` and `variables`, in the parts of an
/// `id`, in `marker.name`, in a URL among `outputs`, and in the strings of `create.fields` and
/// `read_back.require`.
///
/// - `{params.NAME}` is a param of the request. It also works in the top-level `headers`. An operation's
///   params are those that it uses, and a request must give all of them and no other.
/// - `{account}` is the account's `id`. It also works in the top-level `headers`, `auth` and `whoami`.
/// - `{key}` is the intent's key, a digest that holds none of the caller's text.
/// - `{payload./POINTER}` is a value in the payload. It must be a string or a number, except where it
///   keeps its JSON type in a body.
/// - `{file.NAME.name}`, `.media_type`, `.size`, `.sha256` and `.sha256_base64` describe one of
///   `create.files`. The size is in bytes, and `.sha256` is in hex.
///
/// These work only in some places, and `auth` has its own:
///
/// - `{payload}` is the whole payload, with `fields`, key and marker, in the `body` or `variables` of
///   `create` and `amend`.
/// - `{null}` is JSON's null, which TOML cannot write, in a `body` or `variables`.
/// - `{id}` is the resource id, and `{id.0}` and `{id.1}` are its parts, in `read_back`, `outputs`, `amend`
///   and `withdraw`.
/// - `{read./POINTER}` is a value that was already read, in `read_back.then`, a `download`, `outputs`,
///   `amend` and `withdraw`.
/// - `{handle}` is the name of unfinished work, in `poll`.
///
/// A value is encoded for where it lands. In a URL it is percent-encoded, `/` included, and in the path an
/// empty value, `.` or `..` is refused. In a header it must be printable ASCII. In XML it is escaped, and a
/// character that XML 1.0 cannot carry is refused. One modifier can follow a bar:
///
/// - `{params.name|path}` keeps its slashes in a URL. No segment can be empty, `.` or `..`.
/// - `{params.project|encoded}` is percent-encoded already, so `%`, `+`, `:` and `@` stay. A `/` is still
///   encoded.
/// - `{params.team|number}`, as a whole string in a body, becomes a JSON number. Any other value is refused.
/// - `{payload./blocks|json}` is the JSON text of a value in the payload, or in what was read.
///
/// Nothing escapes a value for a query language inside a string, such as a search filter. Use only `{key}`
/// there, and params that the operation's `params` limits. In a query parameter with `selector` in its name,
/// any other placeholder is refused, since a comma would change the selector's meaning.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub(crate) struct Template {
    source: String,
    parts: Vec<Part>,
}

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        let (mut parts, mut rest) = (Vec::new(), source.as_str());
        while let Some(at) = rest.find(['{', '}']) {
            let (text, marked) = rest.split_at(at);
            parts.push(Part::Text(text.to_owned()));
            rest = if marked.starts_with("{{") || marked.starts_with("}}") {
                parts.push(Part::Text(marked[..1].to_owned()));
                &marked[2..]
            } else {
                let (name, after) =
                    marked.strip_prefix('{').and_then(|open| open.split_once('}')).ok_or_else(|| {
                        format!("{source:?} has an unmatched brace; write {{{{ or }}}} for a literal one")
                    })?;
                let styled =
                    STYLES.into_iter().find_map(|(suffix, style)| Some((name.strip_suffix(suffix)?, style)));
                let (name, style) = styled.unwrap_or((name, Style::Plain));
                parts.push(Part::Variable(Variable::parse(name)?, style));
                after
            };
        }
        parts.push(Part::Text(rest.to_owned()));
        Ok(Self { source, parts })
    }
}

fn unfill(parts: &[Part], text: &str, is_path: bool) -> Option<Vec<(Variable, String)>> {
    match parts {
        [] => text.is_empty().then(Vec::new),
        [Part::Text(own), rest @ ..] => unfill(rest, text.strip_prefix(own.as_str())?, is_path),
        [Part::Variable(variable, style), rest @ ..] => {
            let is_segment = is_path && !matches!(style, Style::Path | Style::Encoded);
            let longest = text.find('/').filter(|_| is_segment).unwrap_or(text.len());
            (usize::from(is_path)..=longest).rev().find_map(|end| {
                let (value, after) = text.split_at_checked(end)?;
                let mut found = unfill(rest, after, is_path)?;
                let is_escaped = is_path && *style != Style::Encoded;
                let value =
                    if is_escaped { percent_decode_str(value).decode_utf8_lossy() } else { value.into() };
                found.push((variable.clone(), value.into_owned()));
                Some(found)
            })
        }
    }
}

impl Template {
    /// Text in which a brace is a brace.
    pub fn literal(text: &str) -> Self {
        Self { source: text.to_owned(), parts: vec![Part::Text(text.to_owned())] }
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn variables(&self) -> impl Iterator<Item = &Variable> {
        self.parts.iter().filter_map(|part| match part {
            Part::Variable(variable, _) => Some(variable),
            Part::Text(_) => None,
        })
    }

    pub fn has(&self, variable: &Variable) -> bool {
        self.variables().any(|candidate| candidate == variable)
    }

    pub fn payload_pointers(&self) -> impl Iterator<Item = &str> {
        self.variables().filter_map(Variable::payload_pointer)
    }

    /// The one placeholder that is all of it, and so stands for a whole address rather than for part of a path.
    pub fn address(&self) -> Option<&Variable> {
        let [Part::Text(before), Part::Variable(variable, _), Part::Text(after)] = &self.parts[..] else {
            return None;
        };
        (before.is_empty() && after.is_empty()).then_some(variable)
    }

    /// The URL that an [`address`](Self::address) stands for, which has to be at the origin of `base_url`.
    pub fn address_at(&self, base_url: &str, values: &Values<'_>) -> Option<Result<Url, Invalid>> {
        let variable = self.address()?;
        Some(variable.value(values).and_then(|address| {
            let url = Url::parse(base_url)
                .ok()
                .and_then(|base| same_origin(&base, &address))
                .filter(|url| url.as_str().len() <= MAX_URL_BYTES);
            url.ok_or_else(|| {
                variable
                    .invalid(&format!("is not an address at {base_url}, the origin that the profile allows"))
            })
        }))
    }

    pub fn text(&self, values: &Values<'_>) -> Result<String, Invalid> {
        self.render(values, |output, value, _| {
            output.push_str(value);
            Ok(())
        })
    }

    /// A placeholder that stands alone keeps its value's type. `None` if that value is missing.
    pub fn json(&self, values: &Values<'_>) -> Result<Option<Json>, Invalid> {
        let style = self
            .parts
            .iter()
            .find_map(|part| if let Part::Variable(_, style) = part { Some(*style) } else { None });
        match (self.address(), style) {
            (Some(variable), Some(Style::Plain)) if let Some(value) = variable.json(values) => {
                Ok(value.cloned())
            }
            (Some(variable), Some(Style::Number)) => match Json::parse(&variable.value(values)?) {
                Ok(number @ Json::Number(_)) => Ok(Some(number)),
                _ => Err(variable.invalid("must be a number")),
            },
            _ => self.text(values).map(|text| Some(Json::String(text))),
        }
    }

    pub fn xml(&self, values: &Values<'_>) -> Result<String, Invalid> {
        self.render(values, |output, value, _| {
            output.push_str(&crate::xml::escape(value).ok_or("has a character that XML cannot carry")?);
            Ok(())
        })
    }

    pub fn header(&self, values: &Values<'_>) -> Result<String, Invalid> {
        self.render(values, |output, value, _| {
            output.push_str(value);
            let is_printable = value.bytes().all(|byte| (b' '..=b'~').contains(&byte));
            is_printable.then_some(()).ok_or("goes into a header, so it must be printable ASCII")
        })
    }

    /// A path, with or without a query.
    pub fn url(&self, values: &Values<'_>) -> Result<String, Invalid> {
        self.render(values, |output, value, style| {
            let (plain, reserved) = match style {
                Style::Encoded => (percent_decode_str(value).decode_utf8_lossy(), ENCODED_ALREADY),
                _ => (Cow::from(value), UNRESERVED),
            };
            let separators: &[char] =
                if matches!(style, Style::Path | Style::Encoded) { &['/'] } else { &[] };
            if !output.contains('?')
                && plain.split(separators).any(|segment| matches!(segment, "" | "." | ".."))
            {
                return Err(if plain.contains(separators) {
                    "goes into a path, so no part between its slashes can be empty, \".\" or \"..\""
                } else {
                    "goes into a path, so it cannot be empty, \".\" or \"..\""
                });
            }
            let segments = value.split(if style == Style::Path { separators } else { &[] });
            for (place, segment) in segments.enumerate() {
                output.extend((place > 0).then_some('/'));
                output.extend(utf8_percent_encode(segment, reserved));
            }
            Ok(())
        })
    }

    /// A copy to check before the create, without the placeholders that need a resource. `None` if it has no
    /// others.
    pub fn known_early(&self) -> Option<Self> {
        let is_kept =
            |part: &&Part| !matches!(part, Part::Variable(variable, _) if !variable.is_known_early());
        let parts = || self.parts.iter().filter(is_kept).cloned().collect();
        self.variables().any(Variable::is_known_early).then(|| Self { source: String::new(), parts: parts() })
    }

    /// How many of its bytes are not placeholders.
    pub fn spelled_out(&self) -> usize {
        self.parts.iter().map(|part| if let Part::Text(text) = part { text.len() } else { 0 }).sum()
    }

    /// What its placeholders stood for, if `text` was made from it.
    pub fn unfill(&self, text: &str, is_path: bool) -> Option<Vec<(Variable, String)>> {
        unfill(&self.parts, text, is_path)
    }

    fn render(
        &self,
        values: &Values<'_>,
        write: impl Fn(&mut String, &str, Style) -> Result<(), &'static str>,
    ) -> Result<String, Invalid> {
        let mut output = String::with_capacity(self.source.len() + 32);
        for part in &self.parts {
            match part {
                Part::Text(text) => output.push_str(text),
                Part::Variable(variable, style) => {
                    let as_json = (*style == Style::Json)
                        .then(|| variable.json(values)?.map(Json::canonical))
                        .flatten();
                    let value = as_json.map_or_else(|| variable.value(values), |text| Ok(text.into()))?;
                    write(&mut output, &value, *style).map_err(|problem| variable.invalid(problem))?;
                }
            }
        }
        Ok(output)
    }
}
