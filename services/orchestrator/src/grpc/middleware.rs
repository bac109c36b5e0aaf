//! Makes a tower layer of a step before a call and a step after it. Health and reflection pass by
//! untouched, so probes need no token and are never shed.

use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::{BoxFuture, FutureExt, ready};
use tonic::Status;
use tower::{Layer, Service};

pub(crate) type Request = http::Request<tonic::body::Body>;
pub(crate) type Response = http::Response<tonic::body::Body>;

pub(super) trait Middleware: Send + Sync + 'static {
    /// Kept until the response begins.
    type State: Send;

    fn before(&self, request: &mut Request) -> Result<Self::State, Status>;

    fn after(_state: Self::State, _response: &mut Response) {}
}

pub(super) struct MiddlewareLayer<M>(Arc<M>);

impl<M> MiddlewareLayer<M> {
    pub fn new(middleware: M) -> Self {
        Self(Arc::new(middleware))
    }
}

impl<M> Clone for MiddlewareLayer<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M, S> Layer<S> for MiddlewareLayer<M> {
    type Service = Wrapped<M, S>;

    fn layer(&self, inner: S) -> Self::Service {
        Wrapped(self.0.clone(), inner)
    }
}

pub(super) struct Wrapped<M, S>(Arc<M>, S);

impl<M, S: Clone> Clone for Wrapped<M, S> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), self.1.clone())
    }
}

impl<M: Middleware, S> Service<Request> for Wrapped<M, S>
where
    S: Service<Request, Response = Response, Future: Send + 'static, Error: Send + 'static>,
{
    type Response = Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.1.poll_ready(context)
    }

    fn call(&mut self, mut request: Request) -> Self::Future {
        if request.uri().path().starts_with("/grpc.") {
            return self.1.call(request).boxed();
        }
        match self.0.before(&mut request) {
            Err(status) => ready(Ok(status.into_http())).boxed(),
            Ok(state) => {
                let finish = |mut response| {
                    M::after(state, &mut response);
                    response
                };
                self.1.call(request).map(|result| result.map(finish)).boxed()
            }
        }
    }
}
