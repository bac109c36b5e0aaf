//! One intent, ready for each of its requests.

use std::time::Instant;

use async_trait::async_trait;
use bytes::Bytes;
use pubtx_contract::{
    Answer, Call, Contract, Identified, Json, Polled, Prepared, Preview, ReadBack, Scan, Search,
};

use crate::adapter::create_request;
use crate::create::before_send;
use crate::request::Request;
use crate::requester::Requester;
use crate::template::Values;

pub(crate) struct PreparedIntent {
    pub requester: Requester,
    pub contract: Contract,
    pub create: Request,
    /// The payload with all that the profile adds. It waits as text, since a tree can be twenty times larger.
    pub sent_text: Bytes,
}

impl PreparedIntent {
    fn sent(&self) -> Json {
        str::from_utf8(&self.sent_text)
            .ok()
            .and_then(|text| Json::parse_response(text).ok())
            .unwrap_or(Json::Null)
    }
}

#[async_trait]
impl Prepared for PreparedIntent {
    fn contract(&self) -> &Contract {
        &self.contract
    }

    fn preview(&self) -> Preview {
        self.requester.credential.show(&self.create)
    }

    async fn create(&self, deadline: Instant, call: &dyn Call) -> Answer {
        let requester = &self.requester;
        if requester.operation.create.defaults.is_empty() {
            return requester.create(&self.create, false, deadline, call).await;
        }
        let completed = async {
            let mut payload = self.sent();
            requester.add_defaults(&mut payload, call).await?;
            Ok(create_request(requester, &Values { payload: &payload, ..requester.values() })?)
        };
        match before_send(deadline, Box::pin(completed)).await {
            Ok(request) => Box::pin(requester.create(&request, false, deadline, call)).await,
            Err(answer) => answer,
        }
    }

    async fn read_back(&self, resource_id: &str, call: &dyn Call) -> ReadBack {
        self.requester
            .read_back(resource_id, || self.sent(), call)
            .await
            .map_or_else(ReadBack::Unavailable, ReadBack::Read)
    }

    async fn look_up(&self, search: Search, call: &dyn Call) -> Scan {
        Scan {
            credential: self.contract.credential,
            ..self.requester.look_up(search, || self.sent(), call).await
        }
    }

    async fn identify(&self, call: &dyn Call) -> Identified {
        self.requester.identify(call).await
    }

    async fn poll(&self, handle: &str, call: &dyn Call) -> Polled {
        self.requester.poll(handle, call).await.unwrap_or_else(Polled::Pending)
    }
}
