//! What the broker's ACLs do not allow.

/// Neither a record's fault nor an outage, so there is no use in going on.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Denied {
    #[error("this login may not read `{0}`: allow it Read")]
    Read(String),
    #[error("this login may not write to `{0}`: allow it Write")]
    Write(String),
    #[error("this login may not create `{0}`: allow it Create or, if the topic exists, Write")]
    Create(String),
    #[error("this login may not use the pipeline's consumer group: allow it Read on the group")]
    Group,
    #[error(
        "the broker does not allow transactions: let this login write with transactional ids that start with the group's name"
    )]
    Transactions,
}
