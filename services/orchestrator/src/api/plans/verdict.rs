//! What is to be done about one step.

use pubtx_engine::{Record, TxId};
use pubtx_machine::Observation;
use pubtx_proto as pb;
use pubtx_proto::step_result::Action;
use tonic::Status;

use crate::api::errors::info_of;
use crate::api::publishing::checking::Additions;

#[derive(Default)]
pub(super) struct Verdict {
    pub step: String,
    pub action: Action,
    pub remarks: Vec<String>,
    pub problem: Option<Status>,
    /// The intent that the step's name leads to afterwards.
    pub intent_id: String,
    /// The one to follow, unless something is recorded for it.
    pub shown: Option<Record>,
    /// To record. The last is then the one to follow.
    pub requests: Vec<(pb::PublishRequest, Additions)>,
    /// For the same commit.
    pub edits: Vec<(TxId, Observation)>,
    /// The digest of what the plan wants of it.
    pub content: i64,
    pub previews: Vec<pb::RequestPreview>,
}

impl Verdict {
    /// The first problem stands.
    pub fn stop(&mut self, problem: Status) {
        self.problem.get_or_insert(problem);
    }

    pub fn into_result(self, transaction: Option<pb::Transaction>) -> pb::StepResult {
        let problem = |status: Status| {
            let (reason, mut metadata) = info_of(&status);
            pb::StepProblem {
                reason,
                field: metadata.remove("field").unwrap_or_default(),
                message: status.message().to_owned(),
            }
        };
        pb::StepResult {
            step: self.step,
            action: if self.problem.is_some() { Action::Stop } else { self.action }.into(),
            transaction,
            remarks: self.remarks,
            problem: self.problem.map(problem),
            request_previews: self.previews,
        }
    }
}
