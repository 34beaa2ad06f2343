//! Errors that say where in a file they are. None quotes a value, as any value may hold a password.

use std::fmt::{self, Display};
use std::path::Path;
use std::sync::Arc;

use crate::Error;

/// A file and a line in it, as far as they are known, or else a variable.
#[derive(Debug, Clone)]
pub(super) struct Place {
    pub(super) file: Option<Arc<Path>>,
    pub(super) line: Option<usize>,
    /// How many of the file's lines precede the text that is being parsed, if its lines are the file's.
    offset: Option<usize>,
    variable: Option<Arc<str>>,
    /// The line within the text that is being parsed.
    text_line: usize,
    /// What filled in the placeholders of that text, by line.
    fillers: Arc<[(usize, String)]>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Problem(String);

impl Place {
    pub(super) fn start_of(file: Option<&Path>) -> Self {
        Self {
            file: file.map(Into::into),
            line: None,
            offset: Some(0),
            variable: None,
            text_line: 0,
            fillers: Arc::default(),
        }
    }

    pub(super) fn variable(name: &str) -> Self {
        Self {
            offset: None,
            variable: Some(name.escape_debug().to_string().into()),
            ..Self::start_of(None)
        }
    }

    /// The start of `text`, for which `fillers` gives the origins of one line's placeholders.
    pub(super) fn filled_by(&self, text: &str, fillers: impl Fn(&str) -> Vec<String>) -> Self {
        let of_line = |(number, line)| fillers(line).into_iter().map(move |one| (number, one));
        Self {
            fillers: (1..).zip(text.lines()).flat_map(of_line).collect(),
            ..self.clone()
        }
    }

    /// This place, and then those of the values that were filled in here.
    pub(super) fn origins(&self) -> Vec<String> {
        let own = match (&self.variable, &self.file, self.line) {
            (Some(variable), ..) => format!("the variable {variable}"),
            (None, Some(file), Some(line)) => format!("{file:?}, line {line}"),
            (None, None, Some(line)) => format!("line {line}"),
            (None, _, None) => "the caller".into(),
        };
        let fillers = self.fillers.iter();
        let fillers = fillers.filter(|(line, _)| *line == self.text_line);
        std::iter::once(own)
            .chain(fillers.map(|(_, origin)| origin.clone()))
            .collect()
    }

    /// The start of a text that is embedded here. One that was folded or escaped has lost its lines.
    pub(super) fn embedding(&self, keeps_lines: bool) -> Self {
        let first = self.line.filter(|_| keeps_lines);
        Self {
            offset: first.map(|line| line.saturating_sub(1)),
            ..self.clone()
        }
    }

    /// A line of the text that starts here.
    pub(super) fn at_line(&self, line: usize) -> Self {
        Self {
            line: self.offset.map(|offset| offset + line).or(self.line),
            text_line: line,
            ..self.clone()
        }
    }

    pub(super) fn problem(&self, cause: impl Display) -> Problem {
        Problem(format!("{self}: {cause}"))
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Redisson config")?;
        if let Some(variable) = &self.variable {
            write!(f, " in the variable {variable}")?;
        }
        if let Some(file) = &self.file {
            write!(f, " {file:?}")?;
        }
        self.line.map_or(Ok(()), |line| write!(f, ", line {line}"))
    }
}

impl Problem {
    pub(super) fn of_file(file: &Path, cause: impl Display) -> Self {
        Place::start_of(Some(file)).problem(cause)
    }

    pub(super) fn and(&self, more: impl Display) -> Self {
        Self(format!("{self}{more}"))
    }

    /// For a key that is not worth refusing the file for.
    pub(super) fn warn_of_default(self) {
        tracing::warn!("{}, so the default applies", self.0);
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl From<Problem> for Error {
    fn from(Problem(message): Problem) -> Self {
        Self::invalid(message)
    }
}
