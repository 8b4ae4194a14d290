//! Forwards each record, unless its `do` header says otherwise. See `puppet-strings`.

wasmill_sdk::handler!(|record| {
    puppet_strings::begin_call()?;
    puppet_strings::obey(record)
});
