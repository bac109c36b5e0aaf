//! Where a stored account may have a server of its own.

use url::{Host, Url};

/// An origin, whose host may be `*` or start with `*.`.
pub(crate) struct AccountUrl {
    /// A `*` would not parse, so `STAND_IN` takes its place.
    url: Url,
    is_wildcard: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Trust {
    /// A tenant chose it, so it must be a public address.
    Chosen,
    /// The operator listed this very origin.
    Listed,
}

const STAND_IN: &str = "wildcard";

impl AccountUrl {
    pub fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.trim().split_once("://")?;
        let after_star =
            rest.strip_prefix('*').filter(|after| after.is_empty() || after.starts_with(['.', ':', '/']));
        let host = after_star.map_or(rest.to_owned(), |after| format!("{STAND_IN}{after}"));
        let url = crate::urls::plain_url(&format!("{scheme}://{host}"))?;
        (url.path() == "/" && url.query().is_none() && !host.contains('*'))
            .then_some(Self { url, is_wildcard: after_star.is_some() })
    }

    pub fn uses_tls(&self) -> bool {
        self.url.scheme() == "https"
    }

    pub fn is_wildcard(&self) -> bool {
        self.is_wildcard
    }

    /// How far a URL that matches this pattern is trusted. `None` if it does not match.
    pub fn trust_in(&self, url: &Url) -> Option<Trust> {
        if !self.is_wildcard {
            return (url.origin() == self.url.origin()).then_some(Trust::Listed);
        }
        let suffix = self.url.host_str()?.strip_prefix(STAND_IN)?;
        let is_under =
            suffix.is_empty() || matches!(url.host(), Some(Host::Domain(name)) if name.ends_with(suffix));
        (is_under && url.scheme() == self.url.scheme() && url.port() == self.url.port())
            .then_some(Trust::Chosen)
    }
}

#[cfg(test)]
mod tests {
    use super::{AccountUrl, Trust};

    #[test]
    fn a_wildcard_matches_hosts_and_neither_schemes_nor_ports() {
        for (pattern, url, trust) in [
            ("https://*", "https://a.example/gitea", Some(Trust::Chosen)),
            ("https://*", "https://a.example:443", Some(Trust::Chosen)),
            ("https://*", "https://a.example:8443", None),
            ("https://*", "http://a.example", None),
            ("https://*:8443/", "https://a.example:8443", Some(Trust::Chosen)),
            ("https://*.Example.com", "https://a.b.EXAMPLE.com", Some(Trust::Chosen)),
            ("https://*.example.com", "https://example.com", None),
            ("https://*.example.com", "https://badexample.com", None),
            ("https://*.example.com", "https://a.example.com.example", None),
            ("http://git.internal:3000", "http://git.internal:3000/a", Some(Trust::Listed)),
            ("http://git.internal:3000", "http://git.internal", None),
        ] {
            assert_eq!(
                AccountUrl::parse(pattern).unwrap().trust_in(&url.parse().unwrap()),
                trust,
                "{pattern} {url}"
            );
        }
        for pattern in
            ["*", "example.com", "https://*example.com", "https://a.*.com", "https://*/path", "ftp://*"]
        {
            assert!(AccountUrl::parse(pattern).is_none(), "{pattern}");
        }
    }
}
