//! The reasons of errors, from their doc comments: a cause, a "Fix: " and perhaps a "Metadata: ".

use pubtx_orchestrator::ErrorReason;

use super::{paragraph, table};

const INTRODUCTION: &str = "\
# Error reference

Every error carries a `google.rpc.ErrorInfo` with the domain `pubtx` and a reason. Over HTTP the reason is in the
body. Reasons and their codes never change, so match on the reason. An error without one comes from the network, a
proxy or your own deadline.

An error is about the call. What the provider did is in the `outcome` of a successful response. If `Publish` fails,
repeat it with the same intent id. A new id could publish twice, since the first call may have been recorded.";

const STEPS: &str = "\
## A step's problem

`ApplyPlan` succeeds even if a step has a problem, and puts the reason into that step's `problem`. These reasons
appear only there.";

const METADATA: &str = "\
## Metadata

Some errors have keys in `ErrorInfo.metadata`. In an error of `BatchPublish`, `field` is like `requests[3]` or
`requests[3].payload`, `request` is the index of the request that failed, and `cause` is its own message.";

pub fn page() -> String {
    let mut reasons = ErrorReason::ALL.to_vec();
    reasons.sort_by_key(|reason| reason.name());
    let (mut of_calls, mut of_steps, mut metadata) = (Vec::new(), Vec::new(), Vec::new());
    for reason in reasons {
        let (name, description) = (format!("`{}`", reason.name()), reason.description().concat());
        let (cause, rest) = description.split_once(" Fix: ").unwrap_or_else(|| panic!("give {name} a fix"));
        let (fix, keys) = rest.split_once(" Metadata: ").unwrap_or((rest, ""));
        if !keys.is_empty() {
            metadata.push([name.clone(), keys.to_owned()]);
        }
        if matches!(reason, ErrorReason::StepDropped | ErrorReason::TimePassed) {
            of_steps.push([name, cause.to_owned(), fix.to_owned()]);
        } else {
            of_calls.push([
                name,
                format!("`{}`", code_name(reason.code())),
                cause.to_owned(),
                fix.to_owned(),
            ]);
        }
    }
    [
        paragraph(INTRODUCTION),
        table(["Reason", "gRPC code", "Cause", "Fix"], of_calls),
        paragraph(STEPS),
        table(["Reason", "Cause", "Fix"], of_steps),
        paragraph(METADATA),
        table(["Reason", "Keys"], metadata),
    ]
    .concat()
}

/// As gRPC spells it, such as `INVALID_ARGUMENT`.
fn code_name(code: tonic::Code) -> String {
    let mut name = String::new();
    for letter in format!("{code:?}").chars() {
        if letter.is_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_uppercase());
    }
    name
}
