//! `${NAME}`, in Redisson's dialect and in Spring's. A name that is not set stays as written, which
//! is an error only in a value that is used.

use super::Environment;
use super::source::MAX_BYTES;

const MAX_NESTING: usize = 16;
const MAX_LOOKUPS: usize = 256;
const JVM_PROPERTIES: [&str; 6] = [
    "user.home",
    "user.dir",
    "user.name",
    "java.",
    "os.",
    "random.",
];
const TOO_LARGE: &str = "with its variables filled in, it is larger than 1 MiB";
pub(super) const HAS_MAVEN_TOKEN: &str =
    "has a Maven token (`@name@`), which only the build fills in: use the files in target/classes";
pub(super) const IN_LOGIN: &str =
    "has a placeholder in its login that is not filled in: set its variable, or write `$` as %24";

/// Splits `text` after the name that it begins with.
fn split_name(text: &str) -> (&str, &str) {
    let is_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '.');
    text.split_at(text.find(|c| !is_name(c)).unwrap_or(text.len()))
}

/// Fills in `${NAME}` and `${NAME:-default}`.
pub(super) fn as_redisson(text: &str, env: Environment) -> Result<String, &'static str> {
    let mut filled = String::new();
    for line in text.split_inclusive(['\n', '\r']) {
        let (mut rest, unclosed) = line.split_at(line.rfind('}').map_or(0, |last| last + 1));
        while let Some((before, inside)) = rest.split_once("${") {
            let (name, after_name) = split_name(inside);
            let placeholder = match after_name.strip_prefix(":-") {
                Some(default) => default.split_once('}').filter(|(text, _)| !text.is_empty()),
                None => after_name.strip_prefix('}').map(|after| ("", after)),
            };
            let value = placeholder
                .filter(|_| !name.is_empty())
                .and_then(|(default, after)| {
                    let default = || (!default.is_empty()).then(|| default.to_owned());
                    Some((env(name).or_else(default)?, after))
                });
            let (value, after) = value.unwrap_or(("${".into(), inside));
            filled.extend([before, &value]);
            rest = after;
            if filled.len() > MAX_BYTES {
                return Err(TOO_LARGE);
            }
        }
        filled.extend([rest, unclosed]);
    }
    Ok(filled)
}

/// Fills in `${name}` and `${name:default}`, which nest, as may the values that `property` gives.
/// If `is_lax`, `:-` marks a default too, and nothing is left open because Spring may differ.
pub(super) fn as_spring(
    text: &str,
    property: Environment,
    is_lax: bool,
) -> Result<String, &'static str> {
    let mut filler = SpringFiller {
        property,
        is_lax,
        filled: String::new(),
        lookups: 0,
    };
    filler.fill(text, 0)?;
    Ok(filler.filled)
}

struct SpringFiller<'a> {
    property: Environment<'a>,
    is_lax: bool,
    filled: String,
    lookups: usize,
}

impl SpringFiller<'_> {
    fn fill(&mut self, mut rest: &str, nesting: usize) -> Result<(), &'static str> {
        while let Some((before, after)) = rest.split_once("${")
            && let Some((inside, after)) = split_outside_braces(after, '}')
        {
            self.lookups += 1;
            if nesting > MAX_NESTING || self.lookups > MAX_LOOKUPS {
                return Err("its placeholders refer to themselves, or there are too many");
            }
            if before.ends_with('\\') && !self.is_lax {
                return Err("Spring's version decides what `\\${` means: remove the backslash");
            }
            self.filled.push_str(before);
            let (name, default) = split_outside_braces(inside, ':').unzip();
            let start = self.filled.len();
            self.fill(name.unwrap_or(inside), nesting + 1)?;
            let name = self.filled.split_off(start);
            // Java has a value for these names, and may have for one that was not filled in.
            let is_set_in_java =
                name.contains("${") || JVM_PROPERTIES.iter().any(|known| name.starts_with(known));
            let default = default.filter(|_| self.is_lax || !is_set_in_java);
            match ((self.property)(&name), default) {
                (Some(value), _) => self.fill(&value, nesting + 1)?,
                (None, Some(default)) => self.fill(self.checked(default)?, nesting + 1)?,
                (None, None) if name.contains("${") => self.filled.push_str(&name),
                (None, None) => self.filled.extend(["${", &name, "}"]),
            }
            rest = after;
        }
        self.filled.push_str(rest);
        match self.filled.len() {
            ..=MAX_BYTES => Ok(()),
            _ => Err(TOO_LARGE),
        }
    }

    fn checked<'d>(&self, default: &'d str) -> Result<&'d str, &'static str> {
        match default.strip_prefix('-') {
            Some(rest) if self.is_lax => Ok(rest),
            Some(rest) if rest.parse::<u64>().is_err() => {
                Err("Spring keeps the `-` of `${name:-default}`: write `${name:default}`")
            }
            _ => Ok(default),
        }
    }
}

fn split_outside_braces(text: &str, separator: char) -> Option<(&str, &str)> {
    let mut open = 0_usize;
    let (at, _) = text.char_indices().find(|&(_, c)| {
        let is_found = open == 0 && c == separator;
        match c {
            '{' => open += 1,
            '}' => open = open.saturating_sub(1),
            _ => {}
        }
        is_found
    })?;
    Some((&text[..at], &text[at + 1..]))
}

/// Where each `@name@` begins.
pub(super) fn maven_tokens(text: &str) -> impl Iterator<Item = usize> {
    text.match_indices('@').map(|(at, _)| at).filter(|at| {
        let is_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '-');
        let inside = &text[at + 1..];
        inside.starts_with(is_name) && inside.trim_start_matches(is_name).starts_with('@')
    })
}

/// Why `text` lacks a piece that the environment or the build would supply, if it does.
pub(super) fn incomplete(text: &str) -> Option<String> {
    unfilled(text).or_else(|| maven_tokens(text).next().map(|_| HAS_MAVEN_TOKEN.into()))
}

/// Why `text` still has a placeholder, if it has one.
pub(super) fn unfilled(text: &str) -> Option<String> {
    let (_, rest) = text.split_once("${")?;
    let (inside, _) = rest.split_once('}')?;
    // It may be a piece of a URL's password.
    if rest.contains('@') {
        return Some(IN_LOGIN.into());
    }
    let (name, default) = inside.split_once(':').unzip();
    let name = name.unwrap_or(inside).escape_debug();
    Some(match default {
        None => format!("needs the environment variable {name}, which is not set"),
        Some(_) => {
            format!("has a placeholder that Redisson does not fill in: write ${{{name}:-default}}")
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn env(name: &str) -> Option<String> {
        let known = [
            ("HOST", "cache"),
            ("EMPTY", ""),
            ("a.b", "${HOST}"),
            ("LOOP", "${LOOP}"),
        ];
        let (_, value) = known.into_iter().find(|(known, _)| *known == name)?;
        Some(value.into())
    }

    #[test]
    fn redisson_fills_in_what_is_set_or_has_a_default_and_leaves_the_rest() {
        for (text, filled) in [
            ("${HOST}:${PORT:-6379}", "cache:6379"),
            ("${HOST:-other}${EMPTY:-other}", "cache"),
            (
                "${PORT} ${PORT:-} ${HOST:x} ${} ${HOST",
                "${PORT} ${PORT:-} ${HOST:x} ${} ${HOST",
            ),
            ("${PORT:-a\nb} ${${HOST}}", "${PORT:-a\nb} ${cache}"),
        ] {
            assert_eq!(as_redisson(text, &env).unwrap(), filled);
        }
    }

    #[test]
    fn spring_nests_placeholders_but_not_for_ever() {
        let filled = as_spring("${a.b} ${X:${Y:{}}} [${X:}] ${X:-1} ${X}", &env, false);
        assert_eq!(filled.unwrap(), "cache {} [] -1 ${X}");
        let filled = as_spring("${a.${X:b}:other} ${a.${X}:other}", &env, false);
        assert_eq!(filled.unwrap(), "cache a.${X}");
        assert!(as_spring("${LOOP}", &env, false).is_err());
    }

    #[test]
    fn a_large_variable_cannot_be_multiplied_without_bound() {
        let large = |_: &str| Some("x".repeat(MAX_BYTES / 8));
        let text = "${A}".repeat(9);
        assert_eq!(as_redisson(&text, &large), Err(TOO_LARGE));
        assert_eq!(as_spring(&text, &large, false), Err(TOO_LARGE));
    }
}
