//! A request's body as a profile shapes it: JSON whose strings have placeholders.

use pubtx_contract::{Invalid, Json};
use serde::Deserialize;

use crate::literal::Literal;
use crate::template::{Template, Values};

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Literal")]
pub(crate) enum Body {
    Fixed(Json),
    Text(Template),
    List(Vec<Self>),
    Object(Vec<(String, Self)>),
}

pubtx_config::schema_of!(Body, {
    "title": "Body",
    "description": "A table whose strings are templates, or the text of an XML document.\n\n\
        A filled template is a string. But `{payload}`, `{payload./…}`, `{read./…}` and `{null}` keep their JSON \
        type when they make up the whole string. So a body can wrap the payload, as in \
        `{ repo = \"{account}\", record = \"{payload}\" }`, or pick from it, as in \
        `{ post = { tags = \"{payload./tags}\" } }`.\n\n\
        A member that is a single `{payload./…}` is left out if the payload lacks that value. Any other missing \
        value is refused at Publish. So is a payload with a member that no placeholder in the request uses, since \
        it would be lost. `fields`, `key.body` and `marker.field` go into the payload first, so the body must carry \
        them too."
});

impl TryFrom<Literal> for Body {
    type Error = String;

    fn try_from(Literal(value): Literal) -> Result<Self, String> {
        let inner = |value| Self::try_from(Literal(value));
        Ok(match value {
            Json::String(text) => Self::Text(text.try_into()?),
            Json::Array(items) => Self::List(items.into_iter().map(inner).collect::<Result<_, _>>()?),
            Json::Object(members) => {
                let members = members.into_iter().map(|(name, value)| Ok((name, inner(value)?)));
                Self::Object(members.collect::<Result<_, String>>()?)
            }
            other => Self::Fixed(other),
        })
    }
}

/// What becomes of a member whose one placeholder has no value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Missing {
    LeftOut,
    /// A read without one of its filters would ask another question.
    Refused,
}

impl Body {
    /// The query has no placeholders, so what a caller gives is never part of it.
    pub fn graphql(query: &str, variables: Option<Self>) -> Self {
        let query = ("query".to_owned(), Self::Fixed(Json::String(query.to_owned())));
        Self::Object(
            [query].into_iter().chain(variables.map(|body| ("variables".to_owned(), body))).collect(),
        )
    }

    pub fn templates(&self) -> Vec<&Template> {
        match self {
            Self::Fixed(_) => Vec::new(),
            Self::Text(template) => vec![template],
            Self::List(items) => items.iter().flat_map(Self::templates).collect(),
            Self::Object(members) => members.iter().flat_map(|(_, member)| member.templates()).collect(),
        }
    }

    pub fn fill(&self, values: &Values<'_>, missing: Missing) -> Result<Json, Invalid> {
        Ok(match self {
            Self::Fixed(value) => value.clone(),
            // A missing value is rendered as text only to get the error that names it.
            Self::Text(template) => {
                template.json(values)?.map_or_else(|| template.text(values).map(Json::String), Ok)?
            }
            Self::List(items) => {
                Json::Array(items.iter().map(|item| item.fill(values, missing)).collect::<Result<_, _>>()?)
            }
            Self::Object(members) => {
                let is_left_out = |member: &Self| {
                    missing == Missing::LeftOut
                        && matches!(member, Self::Text(template) if template.address().is_some_and(|variable| variable.json(values) == Some(None)))
                };
                let kept = members.iter().filter(|(_, member)| !is_left_out(member));
                let filled = kept.map(|(name, member)| Ok((name.clone(), member.fill(values, missing)?)));
                Json::Object(filled.collect::<Result<_, Invalid>>()?)
            }
        })
    }
}
