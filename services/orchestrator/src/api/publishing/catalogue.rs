//! What a caller may publish.

use pubtx_http::Outline;
use pubtx_proto as pb;
use tonic::Status;

use crate::api::Api;
use crate::callers::Caller;

impl Api {
    pub async fn list_operations(
        &self,
        caller: &Caller,
        _: pb::ListOperationsRequest,
    ) -> Result<pb::ListOperationsResponse, Status> {
        let (config, mut operations) = (self.config(), Vec::new());
        for (name, provider) in &config.providers {
            let configured = Vec::from_iter(provider.accounts.iter().map(|account| &account.id.account));
            let usable = configured.iter().filter(|account| caller.may_use(name, account, None));
            let reaches_further = caller.accounts.iter().any(|pattern| {
                pattern.covers(name, &pattern.account) && !configured.contains(&&pattern.account)
            });
            let shared = pb::Operation {
                provider: name.clone(),
                target_accounts: usable.map(|account| (*account).clone()).collect(),
                takes_stored_accounts: config.keys.is_some() && (caller.manages(name) || reaches_further),
                ..Default::default()
            };
            if shared.takes_stored_accounts || !shared.target_accounts.is_empty() {
                let outlines = provider.provider.profile().outlines();
                operations.extend(outlines.into_iter().filter_map(|outline| view(caller, outline, &shared)));
            }
        }
        Ok(pb::ListOperationsResponse { caller: caller.name.clone(), operations })
    }
}

fn view(caller: &Caller, outline: Outline, shared: &pb::Operation) -> Option<pb::Operation> {
    let allowed = caller.operations.values_in(&outline.name)?;
    let example = outline.example.as_ref();
    let param = |name: &String| pb::operation::Param {
        name: name.clone(),
        allowed_values: allowed.get(name).cloned().unwrap_or_default(),
        example: example.and_then(|example| example.params.get(name)).cloned().unwrap_or_default(),
    };
    Some(pb::Operation {
        params: outline.params.iter().map(param).collect(),
        example_payload: example.map(|example| example.payload.clone()).unwrap_or_default(),
        operation: outline.name,
        description: outline.description,
        files: outline.files,
        can_amend: outline.can_amend,
        can_withdraw: outline.can_withdraw,
        outputs: outline.outputs,
        ..shared.clone()
    })
}
