//! What a profile promises for one request.

use std::sync::Arc;

use pubtx_contract::{Contract, Span, Terms, fingerprint};

use crate::request::Request;
use crate::requester::Requester;

pub(crate) fn contract(requester: &Requester, create: &Request) -> Contract {
    let Requester { account, operation, key, .. } = requester;
    let provenance = &account.provider.profile.provenance;
    let (key_promise, lookup) = (
        operation.key.as_ref().map(|key| key.promise),
        operation.lookup.as_ref().map(|lookup| lookup.promise),
    );
    let bounds = [
        operation.create.settle,
        lookup.and_then(|lookup| lookup.lag),
        key_promise.and_then(|key| key.window),
    ];
    let bounds = bounds.map(|bound| bound.map_or(-1, Span::as_millis).to_be_bytes());
    let (mechanism, written) = (operation.mechanism.to_be_bytes(), operation.written.to_be_bytes());

    // The ledger keeps this fingerprint across upgrades, so its parts are permanent.
    let mut headers: Vec<_> =
        create.headers.iter().map(|(name, value)| [name.as_str().as_bytes(), value.as_bytes()]).collect();
    headers.sort_unstable();
    let fixed = [
        create.endpoint.method.as_str().as_bytes(),
        account.provider.relay().map_or(create.url.as_str(), |relay| relay.destination()).as_bytes(),
        account.id.as_bytes(),
        key.as_bytes(),
        create.body.as_deref().unwrap_or_default(),
        &mechanism,
        bounds.as_flattened(),
    ];
    let timeout = requester.time_for(requester.files.values().map(|file| file.size).sum());
    Contract {
        timeout,
        transfer: timeout - operation.create.timeout,
        settle: operation.create.settle,
        key: key_promise,
        lookup,
        unique_name: operation.has_unique_name(),
        is_named_by_caller: operation.is_named_by_caller(),
        name: None,
        read_back: operation.read_back.is_some(),
        read_lag: None,
        frees_name: false,
        has_harmless_orphans: operation.create.has_harmless_orphans,
        request: fingerprint(fixed.into_iter().chain(headers.into_iter().flatten())),
        credential: requester.credential_fingerprint(),
        secret_owner: requester.secret_owner(),
        terms: Arc::new(Terms {
            method: operation.method(),
            key: key.clone(),
            source: provenance.source.clone(),
            expires_at: provenance.expires_at(),
            version: fingerprint([&written, bounds.as_flattened()]),
        }),
    }
}
