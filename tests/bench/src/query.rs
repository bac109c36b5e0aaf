//! The reads that an operator makes, timed.

use std::time::Instant;

use pubtx_proto as pb;

use pubtx_rig::{PROVIDER, Rig};

#[derive(Clone, Copy)]
pub enum Query {
    Newest,
    Held,
    Reason,
    Resource,
    Counts,
    Overview,
}

impl Query {
    pub fn name(self) -> &'static str {
        match self {
            Self::Newest => "the newest page",
            Self::Held => "a page of holds",
            Self::Reason => "a page by reason",
            Self::Resource => "one resource id",
            Self::Counts => "the counts",
            Self::Overview => "the overview",
        }
    }

    pub async fn time(self, rig: &Rig) -> anyhow::Result<f64> {
        let (server, began, mut filter) = (rig.server()?, Instant::now(), pb::TransactionFilter::default());
        match self {
            Self::Counts => drop(server.client.operator_service().get_status(pb::GetStatusRequest {}).await?),
            Self::Overview => drop(server.page("/").await?),
            list => {
                match list {
                    Self::Held => filter.push_phases(pb::Phase::Held),
                    Self::Reason => {
                        (filter.provider, filter.reasons) =
                            (PROVIDER.into(), vec![pb::Reason::CredentialsRefused.into()])
                    }
                    Self::Resource => filter.provider_resource_id = "4321.".into(),
                    _ => {}
                }
                let page = server
                    .client
                    .publish_service()
                    .list_transactions(pb::ListTransactionsRequest {
                        filter: Some(filter),
                        ..Default::default()
                    })
                    .await?;
                anyhow::ensure!(!page.get_ref().transactions.is_empty(), "{} is empty", self.name());
            }
        }
        Ok(began.elapsed().as_secs_f64() * 1000.0)
    }
}
