//! An operation whose requests need an id that a read has to find first, such as that of a release with a given tag.

use std::time::Instant;

use async_trait::async_trait;
use pubtx_contract::{
    Answer, Call, Class, Contract, Format, Identified, Invalid, Json, Miss, Polled, Prepared, Preview,
    ReadBack, Scan, Search,
};
use tokio::sync::OnceCell;

use crate::create::before_send;
use crate::profile::Parent;
use crate::requester::Requester;

const STAND_IN: &str = "0";

type Built = Result<Box<dyn Prepared>, Invalid>;

struct NotFound {
    miss: Miss,
    /// What the create would have met under a parent that is not there.
    class: Option<Class>,
}

impl<T: Into<Miss>> From<T> for NotFound {
    fn from(miss: T) -> Self {
        Self { miss: miss.into(), class: None }
    }
}

/// Leaves the create and the search to the operation as it is built with that id.
struct UnderParent<F> {
    requester: Requester,
    parent: Parent,
    build: F,
    /// Built with a stand-in, so that its contract is the same before and after the read.
    shown: Box<dyn Prepared>,
    found: OnceCell<Box<dyn Prepared>>,
}

/// `build` is given the parent's param with its value.
pub(crate) fn under(
    requester: Requester,
    parent: Parent,
    build: impl Fn((String, String)) -> Built + Send + Sync + 'static,
) -> Built {
    requester.request(&parent.endpoint, &requester.values())?;
    let shown = build((parent.param.clone(), STAND_IN.into()))?;
    Ok(Box::new(UnderParent { requester, parent, build, shown, found: OnceCell::new() }))
}

impl<F: Fn((String, String)) -> Built> UnderParent<F> {
    async fn found(&self, call: &dyn Call) -> Result<&dyn Prepared, NotFound> {
        let Self { requester, parent, .. } = self;
        let find = || async {
            let reply =
                requester.read(requester.request(&parent.endpoint, &requester.values())?, call).await?;
            let id =
                reply.response.at(&parent.id).and_then(Json::scalar).filter(|_| reply.response.is_whole());
            let id = reply.credential.usable_id(id.map(str::to_owned));
            let id = id.ok_or_else(|| {
                let response = &reply.response;
                let is_missing = response.status == 404 && response.format() == Format::Providers;
                let class = requester
                    .meaning_of(response)
                    .filter(|class| is_missing && matches!(class, Class::Rejected | Class::Unauthorized));
                NotFound { miss: reply.miss(&format!("it has no id at {:?}", &*parent.id)), class }
            })?;
            Ok::<_, NotFound>((self.build)((parent.param.clone(), id))?)
        };
        Ok(&**self.found.get_or_try_init(find).await?)
    }
}

#[async_trait]
impl<F: Fn((String, String)) -> Built + Send + Sync> Prepared for UnderParent<F> {
    fn contract(&self) -> &Contract {
        self.shown.contract()
    }

    fn preview(&self) -> Preview {
        self.shown.preview()
    }

    async fn create(&self, deadline: Instant, call: &dyn Call) -> Answer {
        let found = async {
            match self.found(call).await {
                Ok(prepared) => Ok(Ok(prepared)),
                Err(NotFound { miss, class: Some(class) }) => {
                    Ok(Err(Answer { status: 404, ..Answer::silent(class, miss.detail) }))
                }
                Err(NotFound { miss, .. }) => Err(miss),
            }
        };
        match before_send(deadline, found).await.flatten() {
            Ok(prepared) => prepared.create(deadline, call).await,
            Err(answer) => answer,
        }
    }

    async fn read_back(&self, resource_id: &str, call: &dyn Call) -> ReadBack {
        self.shown.read_back(resource_id, call).await
    }

    async fn look_up(&self, search: Search, call: &dyn Call) -> Scan {
        match self.found(call).await {
            Ok(prepared) => prepared.look_up(search, call).await,
            Err(NotFound { miss, .. }) => Scan::failed(call.now(), miss),
        }
    }

    async fn identify(&self, call: &dyn Call) -> Identified {
        self.shown.identify(call).await
    }

    async fn poll(&self, handle: &str, call: &dyn Call) -> Polled {
        match self.found(call).await {
            Ok(prepared) => prepared.poll(handle, call).await,
            Err(NotFound { miss, .. }) => Polled::Pending(miss),
        }
    }
}
