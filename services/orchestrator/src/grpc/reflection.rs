//! Reflection, built at its first call. Each of its versions keeps a decoded copy of the API's descriptors, and most
//! servers are never asked for either.

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use futures_util::future::{Either, Ready, ready};
use tonic::Status;
use tonic::server::NamedService;
use tonic::service::Routes;
use tonic_reflection::server::{Builder, Error};
use tower::util::Oneshot;
use tower::{Service, ServiceExt};

use super::middleware::{Request, Response};

pub(super) fn add_to(routes: Routes) -> Routes {
    routes
        .add_service(OnFirstCall { built: Arc::default(), build: || builder().build_v1() })
        .add_service(OnFirstCall { built: Arc::default(), build: || builder().build_v1alpha() })
}

fn builder() -> Builder<'static> {
    Builder::configure()
        .register_encoded_file_descriptor_set(pubtx_proto::DESCRIPTORS)
        .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
}

#[derive(Clone)]
struct OnFirstCall<S> {
    built: Arc<OnceLock<Result<S, Error>>>,
    build: fn() -> Result<S, Error>,
}

impl<S: NamedService> NamedService for OnFirstCall<S> {
    const NAME: &'static str = S::NAME;
}

impl<S: Service<Request, Response = Response, Error = Infallible> + Clone> Service<Request>
    for OnFirstCall<S>
{
    type Response = Response;
    type Error = Infallible;
    type Future = Either<Oneshot<S, Request>, Ready<Result<Response, Infallible>>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        match self.built.get_or_init(self.build) {
            Ok(service) => Either::Left(service.clone().oneshot(request)),
            Err(error) => Either::Right(ready(Ok(Status::internal(error.to_string()).into_http()))),
        }
    }
}
