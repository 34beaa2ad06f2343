//! The property sources in order, and the values that they give.

use std::cell::RefCell;
use std::fmt::Display;
use std::rc::Rc;

use super::source::{Property, Source};
use crate::config::problem::{Place, Problem};
use crate::config::source::MAX_BYTES;
use crate::config::{placeholders, traced};

const MAX_FINDINGS: usize = 16;

/// Whether a source is in force. A problem is reported only if the source has a property that is
/// asked for, so that one which cannot change the server does no harm.
#[derive(Clone)]
pub(super) enum Standing {
    InForce,
    Ignored,
    /// It is taken to be in force, with a doubt.
    Assumed(Problem),
    /// It is left out, with a doubt.
    Unknown(Problem),
    /// It is left out as Spring would, with a warning.
    Dormant(Problem),
}

/// What the reading came across and went on from.
#[derive(Default)]
pub(super) struct Findings {
    /// Each may change the server, and cannot be decided.
    pub(super) doubts: RefCell<Vec<Problem>>,
    pub(super) warnings: RefCell<Vec<Problem>>,
}

impl Findings {
    pub(super) fn doubt(&self, problem: Problem) {
        note(&self.doubts, problem);
    }

    pub(super) fn warn(&self, problem: Problem) {
        note(&self.warnings, problem);
    }
}

fn note(list: &RefCell<Vec<Problem>>, problem: Problem) {
    let mut list = list.borrow_mut();
    if list.len() < MAX_FINDINGS && !list.contains(&problem) {
        list.push(problem);
    }
}

pub(super) type Layer = (Rc<Source>, Standing);

pub(super) struct Properties<'a> {
    /// The first takes precedence.
    pub(super) layers: Vec<Layer>,
    pub(super) findings: &'a Findings,
    /// Whether placeholders may be written as Spring would not fill them in: with Redisson's `:-`, or
    /// with any spelling of a name.
    pub(super) is_lax: bool,
}

/// A property with its placeholders filled in.
#[derive(Clone)]
pub(super) struct Value {
    pub(super) key: String,
    pub(super) text: String,
    pub(super) place: Place,
    pub(super) origins: Vec<String>,
}

impl Value {
    pub(super) fn problem(&self, cause: impl Display) -> Problem {
        self.place.problem(format_args!("`{}` {cause}", self.key))
    }

    /// The text without blanks around it, unless a piece of it is not known.
    pub(super) fn known(&self) -> Result<&str, Problem> {
        match placeholders::incomplete(&self.text) {
            Some(cause) => Err(self.problem(cause)),
            None if self.text.contains('\u{fffd}') => Err(self.problem("is not valid text")),
            None => Ok(self.text.trim()),
        }
    }

    pub(super) fn flag(&self) -> Result<bool, Problem> {
        match &*self.known()?.to_ascii_lowercase() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => Err(self.problem("must be true or false")),
        }
    }

    pub(super) fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }
}

impl Properties<'_> {
    /// What `find` finds in the first source that is in force.
    pub(super) fn first<'s, T>(&'s self, find: impl Fn(&'s Source) -> Option<T>) -> Option<T> {
        self.layers
            .iter()
            .find_map(|layer| self.in_layer(layer, &find))
    }

    pub(super) fn in_layer<'s, T>(
        &self,
        (source, standing): &'s Layer,
        find: impl Fn(&'s Source) -> Option<T>,
    ) -> Option<T> {
        let found = find(source)?;
        match standing {
            Standing::Assumed(doubt) | Standing::Unknown(doubt) => {
                self.findings.doubt(doubt.clone())
            }
            Standing::Dormant(warning) => self.findings.warn(warning.clone()),
            Standing::InForce | Standing::Ignored => {}
        }
        matches!(standing, Standing::InForce | Standing::Assumed(_)).then_some(found)
    }

    pub(super) fn get(&self, key: &str) -> Result<Option<Value>, Problem> {
        let property = self.first(|source| source.get(key));
        property
            .map(|property| self.fill(key, property))
            .transpose()
    }

    /// Like [`get`](Self::get), for a key whose empty value is the same as none.
    pub(super) fn given(&self, key: &str) -> Result<Option<Value>, Problem> {
        Ok(self.get(key)?.filter(|value| !value.is_blank()))
    }

    /// A list comes whole from the first source that has it, with commas or item by item.
    pub(super) fn list(&self, key: &str) -> Result<Vec<Value>, Problem> {
        self.items(key, self.first(|source| list_in(source, key)))
    }

    pub(super) fn list_of(&self, layer: &Layer, key: &str) -> Result<Vec<Value>, Problem> {
        self.items(key, self.in_layer(layer, |source| list_in(source, key)))
    }

    fn items(&self, key: &str, list: Option<Vec<&Property>>) -> Result<Vec<Value>, Problem> {
        let (mut items, mut bytes) = (Vec::new(), 0);
        for property in list.unwrap_or_default() {
            let mut value = self.fill(key, property)?;
            let text = std::mem::take(&mut value.text);
            bytes += text.len();
            if bytes > MAX_BYTES {
                return Err(value.problem("is larger than 1 MiB with its placeholders filled in"));
            }
            let parts = text.split(',').map(str::trim);
            for item in parts.filter(|item| !item.is_empty()) {
                if items.len() == super::MAX_ITEMS {
                    return Err(value.problem(format_args!("has more than {} items", items.len())));
                }
                items.push(Value {
                    text: item.into(),
                    ..value.clone()
                });
            }
        }
        Ok(items)
    }

    pub(super) fn fill(&self, key: &str, property: &Property) -> Result<Value, Problem> {
        let (text, fillers) = self.fill_text(&property.text);
        let place = property.place.clone();
        Ok(Value {
            key: key.escape_debug().to_string(),
            text: text.map_err(|cause| place.problem(format_args!("`{key}`: {cause}")))?,
            origins: [place.origins(), fillers].concat(),
            place,
        })
    }

    /// The filled text, and the origins of what was filled in.
    pub(super) fn fill_text(&self, text: &str) -> (Result<String, &'static str>, Vec<String>) {
        let placeholder = |name: &str| {
            // Only a name in Spring's own spelling matches the others.
            let is_canonical = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '.' | '-' | '[' | ']');
            let property = self.first(|source| match name.chars().all(is_canonical) {
                true => source.get(name),
                false => source
                    .get_exactly(name)
                    .or(source.get(name).filter(|_| self.is_lax)),
            })?;
            Some((property.text.to_string(), property.place.clone()))
        };
        traced(&placeholder, |env| {
            placeholders::as_spring(text, env, self.is_lax)
        })
    }
}

pub(super) fn list_in<'s>(source: &'s Source, key: &str) -> Option<Vec<&'s Property>> {
    let items: Vec<_> = match source.get(key) {
        Some(whole) => vec![whole],
        None => (0..)
            .map_while(|index| source.get(&format!("{key}[{index}]")))
            .collect(),
    };
    (!items.is_empty()).then_some(items)
}
