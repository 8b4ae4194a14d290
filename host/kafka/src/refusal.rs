//! Tells what a pipeline asks for from what befalls it.

/// A reason not to run that lies in what the pipeline asks for or does, and will not pass by itself.
/// Any other error may be the cluster's or the machine's.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);
