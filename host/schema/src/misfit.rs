//! Why a key or a value does not fit its schema, and where.

use std::fmt;

/// Deeper places are named by their last steps.
const MOST_STEPS: usize = 8;

pub type Result<T> = std::result::Result<T, Misfit>;

/// Boxed, so that a success is returned in registers.
#[derive(Clone, Debug)]
pub struct Misfit(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    why: String,
    /// The innermost first.
    steps: Vec<String>,
}

impl Misfit {
    #[cold]
    pub(crate) fn new(why: impl fmt::Display) -> Self {
        let (why, steps) = (why.to_string(), Vec::new());
        Self(Box::new(Details { why, steps }))
    }

    #[cold]
    pub(crate) fn in_field(mut self, name: &str) -> Self {
        self.0.steps.push(format!(".{name:.64}"));
        self
    }

    #[cold]
    pub(crate) fn in_item(mut self, index: usize) -> Self {
        self.0.steps.push(format!("[{index}]"));
        self
    }
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { why, steps } = &*self.0;
        if steps.is_empty() {
            return f.write_str(why);
        }
        let last = steps.iter().take(MOST_STEPS).rev();
        let path: String = last.map(String::as_str).collect();
        let cut = if steps.len() > MOST_STEPS { "..." } else { "" };
        write!(f, "at `{cut}{}`, {why}", path.trim_start_matches('.'))
    }
}

impl std::error::Error for Misfit {}
