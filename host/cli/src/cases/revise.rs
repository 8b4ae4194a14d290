//! Fits a case's expectations to what happened, changing only those that were not met.

use wasmill_record::{Header, Record};
use wasmill_sandbox::{self as sandbox, FailureKind, StubRequest};

use super::bytes::Pattern;
use super::shapes::{Cause, Time};
use super::trial::Outcome;
use super::{Case, Exchange, Expectations, Failure, Output, Request, state};

/// `topics` are the manifest's output topics.
pub fn revise(case: &Case, outcome: &Outcome, topics: &[String]) -> Expectations {
    let outputs = (outcome.done.iter())
        .flat_map(|(input, outputs)| outputs.iter().map(move |output| (input, output)));
    let outputs = outputs.enumerate().map(|(index, (input, output))| {
        let expected = case.expect.get(index).cloned().unwrap_or_default();
        expected.revised(output, input, topics)
    });
    let fails = outcome.failure.as_ref().map(|failure| {
        let (cause, record) = (Cause(failure.kind), outcome.done.len());
        match case
            .fails
            .clone()
            .filter(|expected| expected.cause == cause)
        {
            Some(expected) => expected.revised(failure, record),
            None => Failure::of(failure, (case.input.len() > 1).then_some(record)),
        }
    });
    let exchange = |(index, request)| match case.http.get(index) {
        Some(Exchange {
            request: expected,
            reply,
        }) => Exchange {
            request: expected.revised(request),
            reply: reply.clone(),
        },
        None => Exchange {
            request: Request::of(request),
            reply: None,
        },
    };
    Expectations {
        expect: outputs.collect(),
        fails,
        http: outcome.requests.iter().enumerate().map(exchange).collect(),
        expect_state: (case.expect_state.as_ref())
            .map(|expected| state::revise(expected, case, &outcome.state)),
    }
}

impl Output {
    fn revised(self, output: &wasmill_record::Output, input: &Record, topics: &[String]) -> Self {
        let found = output.resolve(input);
        let field = |expected: Option<Pattern>, found, inherited| match expected {
            Some(pattern) => Some(pattern.revised(found)),
            None => (found != inherited).then(|| Pattern::of(found)),
        };
        let names_topic = self.topic.is_some() || output.topic() != 0;
        let lists_headers = self.headers.is_some() || found.headers().ne(input.headers());
        Self {
            topic: names_topic.then(|| topics[output.topic()].clone()),
            key: field(self.key, found.key, input.key()),
            value: field(self.value, found.value, input.value()),
            headers: lists_headers
                .then(|| headers(&self.headers.unwrap_or_default(), found.headers())),
            timestamp: match self.timestamp {
                Some(Time::Any) => Some(Time::Any),
                None if found.timestamp == input.timestamp() => None,
                _ => Some(Time::Exactly(found.timestamp)),
            },
        }
    }
}

fn headers<'a>(
    expected: &[(Pattern, Pattern)],
    found: impl Iterator<Item = Header<'a>>,
) -> Vec<(Pattern, Pattern)> {
    let header = |(index, (name, value)): (usize, Header)| match expected.get(index) {
        Some(expected) => (expected.0.revised(Some(name)), expected.1.revised(value)),
        None => (Pattern::of(Some(name)), Pattern::of(value)),
    };
    found.enumerate().map(header).collect()
}

impl Failure {
    fn of(found: &sandbox::Failure, record: Option<usize>) -> Self {
        // The others hold backtraces, which change with every build.
        let is_handlers_own = matches!(found.kind, FailureKind::Retry | FailureKind::Reject);
        Self {
            cause: Cause(found.kind),
            message: is_handlers_own.then(|| found.message.clone()),
            after_ms: found.retry_after.map(|delay| delay.as_millis()),
            record,
        }
    }

    fn revised(self, found: &sandbox::Failure, record: usize) -> Self {
        let fresh = Self::of(found, Some(record));
        Self {
            cause: fresh.cause,
            message: match self.message {
                Some(part) if !found.message.contains(&part) => fresh.message,
                met => met,
            },
            after_ms: self.after_ms.and(fresh.after_ms),
            record: self.record.and(fresh.record),
        }
    }
}

impl Request {
    pub fn matches(&self, found: &StubRequest) -> bool {
        self.revised(found) == *self
    }

    /// Whether the method and the URL match, whatever the rest.
    pub fn has_target_of(&self, found: &StubRequest) -> bool {
        let revised = self.revised(found);
        revised.method == self.method && revised.url == self.url
    }

    fn of(found: &StubRequest) -> Self {
        Self {
            method: Some(found.method.clone()),
            url: Some(Pattern::Text(found.url.clone())),
            headers: Vec::new(),
            body: (!found.body.is_empty()).then(|| Pattern::of(Some(&found.body))),
        }
    }

    fn revised(&self, found: &StubRequest) -> Self {
        let header = |(name, pattern): &(String, Pattern)| {
            let values: Vec<_> = (found.headers.iter())
                .filter(|(own, _)| own.eq_ignore_ascii_case(name))
                .map(|(_, value)| value.as_slice())
                .collect();
            let met = values.iter().find(|value| pattern.matches(Some(value)));
            // `any` would match the null that stands for a missing header.
            let revised = met
                .or(values.first())
                .map_or(Pattern::Null, |value| pattern.revised(Some(value)));
            (name.clone(), revised)
        };
        Self {
            method: self.method.as_ref().map(|_| found.method.clone()),
            url: (self.url.as_ref()).map(|url| url.revised(Some(found.url.as_bytes()))),
            headers: self.headers.iter().map(header).collect(),
            body: self
                .body
                .as_ref()
                .map(|body| body.revised(Some(&found.body))),
        }
    }
}
