//! Records in the Schema Registry's wire format, as JSON.
