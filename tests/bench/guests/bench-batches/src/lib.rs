//! `forward` on batches.

wasmill_sdk::batch_handler!(|records| {
    for record in records {
        record.replace(record.value().unwrap_or_default());
    }
    Ok(wasmill_sdk::Acknowledgement::All)
});
