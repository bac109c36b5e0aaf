//! `pubtx mcp`: tools for an AI agent, over the Model Context Protocol.

mod answer;
mod arguments;
mod calls;
mod chain;
mod tools;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::Args;
use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tokio_util::task::TaskTracker;

use self::answer::Answer;
use self::calls::Agent;
use crate::destination::{Destination, Mode, Session};
use crate::output::Exit;

/// Hosts give up on a tool after half a minute or more.
const ANSWER_WITHIN: Duration = Duration::from_secs(19);

/// With a ledger of its own, after a hang-up. The host may be waiting to start it again, and the rest goes on then.
const LINGER: Duration = Duration::from_secs(2);

const INSTRUCTIONS: &str = "A repeat with the same arguments sends nothing more, so if a call times out or you \
    are unsure, repeat it as it was. Keep the receipt of each answer, and pass it as `previous` when you create \
    something else at the same place. Say that something is published only when its outcome is \"published\".";

#[derive(Args)]
pub struct Mcp {
    /// The only folder from which the agent may send files [default: none]
    #[arg(long, value_name = "DIR")]
    files: Option<PathBuf>,
    /// With --config under CI: start a ledger where there is none
    #[arg(long, requires = "config")]
    new_ledger: bool,
    #[command(flatten)]
    destination: Destination,
}

struct Server {
    agent: Agent,
    calls: TaskTracker,
}

impl Mcp {
    pub async fn run(self) -> anyhow::Result<Exit> {
        let real = |path: &PathBuf| {
            path.canonicalize()
                .ok()
                .filter(|real| real.is_dir())
                .with_context(|| format!("{} is no folder", path.display()))
        };
        let folder = self.files.as_ref().map(real).transpose()?;
        let serve = async |session: &Session| {
            session.prepare().await?;
            session.work().await?;
            let (agent, calls) =
                (Agent { client: (**session).clone(), folder: folder.clone() }, TaskTracker::new());
            // A wrong token is told here, where a person sees it.
            agent.catalogue().await?;
            match (Server { agent, calls: calls.clone() }).serve(rmcp::transport::stdio()).await {
                Err(ServerInitializeError::ConnectionClosed(_)) => {}
                started => drop(started?.waiting().await?),
            }
            calls.close();
            calls.wait().await;
            tokio::time::timeout(LINGER, session.see_through()).await.unwrap_or(Ok(false))?;
            Ok(Exit::Done)
        };
        self.destination.with_session(Mode::Publish { is_new_ledger: self.new_ledger }, serve).await
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("pubtx", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let catalogue = self.agent.catalogue().await;
        let catalogue = catalogue.map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        let tools = tools::all(&catalogue.operations);
        Ok(ListToolsResult {
            tools,
            ttl_ms: Some(0),
            cache_scope: Some(CacheScope::Private),
            ..Default::default()
        })
    }

    /// The work is a task of its own, so that neither a hang-up nor the time limit breaks it off.
    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let agent = self.agent.clone();
        let work = self
            .calls
            .spawn(async move { agent.call(&request.name, request.arguments.unwrap_or_default()).await });
        let answer = match tokio::time::timeout(ANSWER_WITHIN, work).await {
            Ok(Ok(answer)) => answer.unwrap_or_else(|error| Answer::failed(&error)),
            _ => Answer::unknown(),
        };
        Ok(CallToolResponse::Complete(answer.into_result()))
    }
}
