//! One transactional client's calls, made on a thread of their own because they block.
//!
//! librdkafka sorts its errors into retriable, abortable and fatal ones, but any of the three can
//! follow an EndTxn that the broker has carried out. So none is recovered from here. The client is
//! replaced, and its successor's InitProducerId completes or aborts whatever it left.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, TryRecvError};
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use wasmill_core::{Commit, CommitError, Partition};

use crate::consumer::commit_error;
use crate::ffi::{Client, Code, Error, Generation, List};
use crate::{Denied, Refusal, Report};

/// How long the thread may take to notice that it is no longer needed.
const INIT_SLICE: Duration = Duration::from_secs(2);
/// How long past the transaction timeout a commit may take to give its own reason for failing.
const GRACE: Duration = Duration::from_secs(2);

/// Dropping one waits for the call that is under way, and ends it if it is overdue.
pub struct Transactor {
    client: Client,
    orders: Option<Sender<Ending>>,
    news: Receiver<News>,
    thread: Option<JoinHandle<()>>,
    pub stage: Stage,
    timeout: Duration,
    /// When the last commit is given up. librdkafka ignores the timeout of adding offsets while it
    /// waits for the group's coordinator, and may wait for good if that has moved.
    deadline: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Starting,
    /// A transaction has begun.
    Open,
    Committing,
    /// It has committed, but one of its requests went unanswered. Without KIP-890, which librdkafka
    /// lacks, a late copy would act on the next transaction of the same producer epoch.
    Spent,
    Failed,
}

/// How a transaction is to end.
pub struct Ending {
    pub commits: Vec<(Partition, Commit)>,
    pub generation: Option<Arc<Generation>>,
    /// Has the last word on whether it commits, and may block.
    pub check: Option<Box<dyn Fn() -> Result<()> + Send>>,
}

type News = (Stage, Option<Report>);

struct Worker {
    client: Client,
    timeout: Duration,
    orders: Receiver<Ending>,
    news: Sender<News>,
    owner: Thread,
}

impl Transactor {
    /// It wakes the calling thread whenever it has news.
    pub fn start(client: Client, timeout: Duration) -> Result<Self> {
        let ((order, orders), (tell, news)) = (mpsc::channel(), mpsc::channel());
        let worker = Worker {
            client: client.clone(),
            timeout,
            orders,
            news: tell,
            owner: thread::current(),
        };
        let thread = thread::Builder::new()
            .name("transactions".into())
            .spawn(move || worker.run())
            .context("cannot start a thread for transactions")?;
        Ok(Self {
            client,
            orders: Some(order),
            news,
            thread: Some(thread),
            stage: Stage::Starting,
            timeout,
            deadline: Instant::now(),
        })
    }

    /// The answer comes through [`Transactor::poll`].
    pub fn commit(&mut self, order: Ending) {
        let is_sent = (self.orders.as_ref()).is_some_and(|orders| orders.send(order).is_ok());
        self.deadline = Instant::now() + self.timeout + GRACE;
        self.stage = match is_sent {
            true => Stage::Committing,
            false => Stage::Failed,
        };
    }

    pub fn poll(&mut self, each: &mut impl FnMut(Report)) {
        for (stage, report) in self.news.try_iter() {
            self.stage = stage;
            report.into_iter().for_each(&mut *each);
        }
        if self.stage == Stage::Committing && Instant::now() >= self.deadline {
            self.stage = Stage::Failed;
            each(Report::Trouble(
                "a transaction's commit went unanswered".into(),
            ));
        }
    }
}

impl Drop for Transactor {
    fn drop(&mut self) {
        self.orders = None;
        // The news disconnects as the thread ends. One that never did would keep the client's
        // threads and connections for as long as the process lives.
        loop {
            match self.news.recv_timeout(self.timeout + GRACE) {
                Ok(_) => {}
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => {
                    self.client.abandon_transactions();
                    break;
                }
            }
        }
        // A panic there has been printed already.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Worker {
    fn run(self) {
        if !self.init() {
            return;
        }
        let mut answer = None;
        loop {
            let stage = match self.client.has_strays() {
                true => Stage::Spent,
                false => (self.client.begin_transaction()).map_or(Stage::Failed, |()| Stage::Open),
            };
            self.tell(stage, answer);
            let Some(Ok(order)) = (stage == Stage::Open).then(|| self.orders.recv()) else {
                return;
            };
            if let Err((error, reason)) = self.commit(&order) {
                let failed = order.commits.into_iter().map(|(p, _)| (p, error));
                let answer = Report::Committed(failed.collect(), Some(reason));
                // The core purges when it hears of this.
                return self.tell(Stage::Committing, Some(answer));
            }
            answer = Some(Report::Committed(Vec::new(), None));
        }
    }

    /// Returns whether it succeeded. librdkafka keeps trying by itself, up to a fatal error.
    fn init(&self) -> bool {
        // With no broker to ask for the coordinator, librdkafka would sleep for half a second.
        self.client.await_broker(INIT_SLICE / 4);
        while let Err(error) = self.client.init_transactions(INIT_SLICE) {
            if self.client.fatal_error().is_some() {
                self.tell(Stage::Failed, None);
                return false;
            } else if matches!(self.orders.try_recv(), Err(TryRecvError::Disconnected)) {
                return false;
            }
            let trouble = format!("outputs wait for the transaction coordinator: {error}");
            self.tell(Stage::Starting, Some(Report::Trouble(trouble)));
        }
        true
    }

    fn commit(&self, order: &Ending) -> Result<(), (CommitError, String)> {
        let Some(generation) = &order.generation else {
            return Err((CommitError::Fenced, "this is no member of the group".into()));
        };
        let list = List::of_commits(&order.commits);
        let explain = |error: Error| {
            let denied = match error.code {
                Code::GroupAuthorizationFailed => Some(Denied::Group),
                Code::TransactionalIdAuthorizationFailed => Some(Denied::Transactions),
                _ => None,
            };
            if let Some(denied) = denied {
                self.tell(Stage::Committing, Some(Report::Denied(denied)));
            }
            (commit_error(&error), error.text)
        };
        (self.client.add_commits(&list, generation, self.timeout)).map_err(explain)?;
        (order.check.iter().try_for_each(|check| check()))
            .map_err(|error| (CommitError::Other, format!("{error:#}")))?;
        (self.client.commit_transaction(self.timeout)).map_err(explain)
    }

    fn tell(&self, stage: Stage, report: Option<Report>) {
        if self.news.send((stage, report)).is_ok() {
            self.owner.unpark();
        }
    }
}

/// Fails on a producer's fatal error if a fresh producer would meet it too.
pub fn check_fatal(fatal: &Error) -> Result<()> {
    match fatal.code {
        Code::ClusterAuthorizationFailed => {
            bail!("the broker does not allow idempotent writes: {fatal}")
        }
        Code::TransactionalIdAuthorizationFailed => bail!(Denied::Transactions),
        Code::InvalidTransactionTimeout => bail!(Refusal(format!(
            "the broker refuses the transaction timeout: {fatal}. Lower \"transaction.timeout.ms\" under [kafka]"
        ))),
        Code::UnsupportedFeature => bail!(Refusal(format!(
            "the broker is too old for this guarantee: {fatal}"
        ))),
        _ => Ok(()),
    }
}
