//! What a form or a query sends, and the parts that every form has.

use std::sync::Arc;
use std::time::Duration;

use axum::Form;
use axum::body::Body;
use axum::extract::{FromRequest, FromRequestParts, Query, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::Response;
use futures_util::{TryStreamExt, stream};
use maud::{Markup, html};
use tokio::time::{Instant, timeout_at};

use super::session::{FilledForm, Session, is_same};
use super::sign_in::MAX_NEXT_BYTES;
use super::{Console, layout};

/// About what the API gives a body of the largest form's size.
const BODY_TIME: Duration = Duration::from_secs(35);

/// A field that is empty is left out.
#[derive(Clone, Default)]
pub(super) struct Fields(Vec<(String, String)>);

impl Fields {
    /// The version that the form's page showed. A form without one is out of date, and must not pass for unfenced.
    pub fn seen_version(&self) -> i64 {
        self.get("version").parse().ok().filter(|version| *version != 0).unwrap_or(-1)
    }

    fn of(pairs: Vec<(String, String)>) -> Self {
        Self(
            pairs
                .into_iter()
                .map(|(name, value)| (name, value.trim().to_owned()))
                .filter(|(_, value)| !value.is_empty())
                .collect(),
        )
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    /// Empty if it is not there.
    pub fn get(&self, name: &str) -> &str {
        self.all(name).next().unwrap_or_default()
    }

    pub fn has(&self, name: &str) -> bool {
        !self.get(name).is_empty()
    }

    /// Every value under these names, to carry on to another page. To drop a repeated one would change a filter.
    pub fn among(&self, names: &[&str]) -> Vec<(&str, &str)> {
        let pairs = self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        pairs.filter(|(name, _)| names.contains(name)).collect()
    }
}

/// A form is read before anyone is known to be signed in, so one that stalls must not keep its connection.
pub(super) async fn with_deadline(request: Request) -> Request {
    let end = Instant::now() + BODY_TIME;
    request.map(|body| {
        Body::from_stream(stream::try_unfold(body.into_data_stream(), move |mut rest| async move {
            let piece = timeout_at(end, rest.try_next()).await.map_err(axum::Error::new)??;
            Ok::<_, axum::Error>(piece.map(|piece| (piece, rest)))
        }))
    })
}

fn unreadable() -> Response {
    layout::dead_end(
        StatusCode::BAD_REQUEST,
        "Not done",
        "Nothing was done, since the request could not be read.",
    )
}

impl<S: Sync> FromRequestParts<S> for Fields {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Response> {
        Query::try_from_uri(&parts.uri).map(|Query(pairs)| Self::of(pairs)).map_err(|_| unreadable())
    }
}

/// A form that this session's own page has sent.
pub(super) struct Submitted(pub Session, pub Fields);

impl FromRequest<Arc<Console>> for Submitted {
    type Rejection = Response;

    async fn from_request(request: Request, console: &Arc<Console>) -> Result<Self, Response> {
        let (mut parts, body) = request.into_parts();
        let form = Form::from_request(Request::from_parts(parts.clone(), body), console).await;
        let fields = Fields::of(form.map_err(|_| unreadable())?.0);
        let page = filled_form(parts.uri.path(), &fields);
        parts.extensions.insert(FilledForm(page.clone()));
        let session = Session::from_request_parts(&mut parts, console).await?;
        if is_same(fields.get("form_token"), &session.form_token) {
            return Ok(Self(session, fields));
        }
        let problem = "Nothing was done, since this form is of another session.";
        Err(layout::detour(StatusCode::FORBIDDEN, "Not done", problem, (&page, "Open the form again")))
    }
}

/// The address of a form's page, with what was chosen and typed. What was seen or vouched for has to be seen again.
fn filled_form(path: &str, fields: &Fields) -> String {
    const SEEN: [&str; 6] = ["form_token", "version", "publication", "previewed", "approval", "attested"];
    let own_page =
        ["/cancel", "/cancel-publication", "/difference"].iter().find_map(|end| path.strip_suffix(end));
    let page = own_page.unwrap_or(path);
    let pairs = fields.0.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let mut pairs = Vec::from_iter(pairs.filter(|(name, _)| !SEEN.contains(name)));
    if layout::link(page, &pairs).len() > MAX_NEXT_BYTES {
        pairs.retain(|(name, _)| *name != "note");
    }
    layout::link(page, &pairs)
}

pub(super) fn hidden(pairs: &[(&str, &str)]) -> Markup {
    html! { @for (name, value) in pairs { input type="hidden" name=(name) value=(value); } }
}

pub(super) fn token(session: &Session) -> Markup {
    hidden(&[("form_token", &session.form_token)])
}

/// `typed` is what a refused form had.
pub(super) fn note_and_button(typed: &Fields, deed: &str) -> Markup {
    html! {
        p.submit {
            label.note { "Note: why? It is kept with your name." input name="note" required maxlength="256" value=(typed.get("note")); }
            button { (deed) }
        }
    }
}

pub(super) fn attestation(typed: &Fields) -> Markup {
    html! { label { input type="checkbox" name="attested" checked[typed.has("attested")]; " I have looked at the provider" } }
}

pub(super) fn unattested() -> tonic::Status {
    tonic::Status::invalid_argument(
        "CONFIRM_ABSENT needs the box ticked, to say that you have looked at the provider",
    )
}

#[cfg(test)]
mod tests {
    use futures_util::StreamExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_form_is_read_whole_unless_it_stalls() {
        let read = async |body| {
            axum::body::to_bytes(with_deadline(Request::new(body)).await.into_body(), usize::MAX).await
        };
        let (start, began) = (|| stream::iter(["note=", "x"].map(Ok::<_, axum::Error>)), Instant::now());
        assert_eq!(read(Body::from_stream(start())).await.unwrap(), "note=x");
        assert!(read(Body::from_stream(start().chain(stream::pending()))).await.is_err());
        assert_eq!(began.elapsed().as_secs(), BODY_TIME.as_secs());
    }
}
