//! What can be wrong with a provider's settings.

/// The provider's setting that cannot be used, and why.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SetupError {
    #[error("base_url must be like \"https://api.example.com\", with no user, password or query")]
    BaseUrl,
    #[error("ca_file holds no PEM certificate")]
    CaFile,
    #[error("proxy is not a URL")]
    Proxy,
    #[error("the profile's token_url is not a URL or a path")]
    TokenUrl,
    #[error("origins.{0} must be one of the profile's origins, and like \"https://uploads.example.com\"")]
    Origin(String),
    #[error(
        "{0:?} must be an origin, like \"https://git.example.com\", \"https://*.example.com\" or \"https://*\""
    )]
    AccountUrl(String),
    #[error("a wildcard cannot be used with a proxy, which would resolve a tenant's name unchecked")]
    WildcardWithProxy,
    #[error(
        "oauth_client goes with refresh tokens, and they need it: set grant = \"refresh_token\" in the profile, or token_url here"
    )]
    OAuthClient,
    #[error("{0}")]
    Client(String),
}
