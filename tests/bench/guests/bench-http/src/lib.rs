//! Calls a service, then forwards.

use std::sync::LazyLock;

use wasmill_sdk::http::Request;
use wasmill_sdk::{Verdict, config};

static URL: LazyLock<String> = LazyLock::new(|| config("url").expect("[config] has a url"));

wasmill_sdk::handler!(|_| {
    Request::get(&*URL).send()?.success()?;
    Ok(Verdict::Forward)
});
