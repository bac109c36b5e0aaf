//! URLs that a config or a provider gives.

use reqwest::Url;

/// An HTTP URL with no user, password or fragment.
pub(crate) fn plain_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.password().is_none()
            && url.fragment().is_none()
    })
}

/// Resolves a URL that a provider gave. It must not lead our credentials elsewhere.
pub(crate) fn same_origin(base: &Url, reference: &str) -> Option<Url> {
    base.join(reference)
        .ok()
        .filter(|url| url.origin() == base.origin() && url.username().is_empty() && url.password().is_none())
}

/// Gives a query parameter this value, in place of any that it had.
pub(crate) fn set_param(url: &mut Url, name: &str, value: &str) {
    let others = Vec::from_iter(url.query_pairs().into_owned().filter(|(other, _)| other != name));
    url.query_pairs_mut().clear().extend_pairs(others).append_pair(name, value);
}
