//! One property source: a document of a file, the environment, or the JVM's options.

use std::collections::BTreeMap;
use std::rc::Rc;

use java_properties::{LineContent, PropertiesIter};

use crate::config::problem::{Place, Problem};
use crate::config::yaml::{self, BYTES_PER_NODE, Node, Style, Value};
use crate::config::{Variables, source};

/// No name that is looked up is longer, and each level of YAML would repeat a longer one.
const MAX_NAME: usize = 256;
/// Variables that give the JVM its `-D` options, in rising precedence.
const JVM_OPTIONS: [&str; 4] = [
    "JAVA_TOOL_OPTIONS",
    "JDK_JAVA_OPTIONS",
    "JAVA_OPTS",
    "_JAVA_OPTIONS",
];

#[derive(Clone)]
pub(super) struct Property {
    /// As it was written.
    pub(super) name: String,
    pub(super) text: Rc<str>,
    pub(super) place: Place,
    pub(super) is_block: bool,
}

#[derive(Default)]
pub(super) struct Source {
    /// By relaxed name, each with all its spellings.
    properties: BTreeMap<String, Vec<Property>>,
    pub(super) is_environment: bool,
    /// In JSON, `null` leaves a property to the other sources. In YAML it is an empty text.
    skips_null: bool,
    /// What the source counts towards the limit on expansion.
    pub(super) size: usize,
}

/// Spring pays no heed to case or to anything but letters and digits, and `a[0]` is `a.0`.
pub(super) fn relaxed(name: &str) -> String {
    let plain = |part: &str| part.replace(|c: char| !c.is_ascii_alphanumeric(), "");
    let parts = name.split(['.', '[', ']']).map(plain);
    let parts: Vec<_> = parts.filter(|part| !part.is_empty()).collect();
    parts.join(".").to_ascii_lowercase()
}

impl Source {
    pub(super) fn insert(&mut self, name: &str, text: Rc<str>, place: Place, is_block: bool) {
        self.size += text.len() + BYTES_PER_NODE;
        let key = match self.is_environment && !name.contains('.') {
            true => relaxed(&name.replace('_', ".")),
            false => relaxed(name),
        };
        self.properties.entry(key).or_default().push(Property {
            name: name.into(),
            text,
            place,
            is_block,
        });
    }

    /// The property that binds to `name`, in any spelling. That of `name` itself goes first.
    pub(super) fn get(&self, name: &str) -> Option<&Property> {
        let spellings = |name: &str| self.properties.get(&relaxed(name));
        let with_underscores = || {
            self.is_environment
                .then(|| spellings(&name.replace('-', ".")))
        };
        let spellings = spellings(name).or_else(|| with_underscores()?)?;
        let exact = spellings.iter().rfind(|property| property.name == name);
        exact.filter(|_| !self.is_environment).or(spellings.last())
    }

    /// The property that is spelled `name`, or the variable that differs only in capitals and `_`.
    pub(super) fn get_exactly(&self, name: &str) -> Option<&Property> {
        let spelled = |name: &str, key: &str| {
            let spellings = self.properties.get(&relaxed(key))?;
            spellings.iter().rfind(|property| property.name == name)
        };
        let variable = |name: String| spelled(&name, &name.replace('_', "."));
        spelled(name, name).or_else(|| {
            let underscored = name.replace(['.', '-'], "_");
            let capitals = underscored.to_ascii_uppercase();
            let names = self
                .is_environment
                .then(|| [name.into(), underscored, capitals]);
            names?.into_iter().find_map(variable)
        })
    }

    /// Each property whose name continues `name`, with the rest of its relaxed name.
    pub(super) fn below(&self, name: &str) -> impl Iterator<Item = (&str, &Property)> + use<'_> {
        let prefix = relaxed(name) + ".";
        let following = self.properties.range(prefix.clone()..);
        following.map_while(move |(key, all)| Some((key.strip_prefix(&prefix)?, all.last()?)))
    }

    pub(super) fn first_below(&self, name: &str) -> Option<&Property> {
        Some(self.below(name).next()?.1)
    }

    /// Each property, with its relaxed name.
    pub(super) fn all(&self) -> impl Iterator<Item = (&str, &Property)> {
        let all = self.properties.iter();
        all.filter_map(|(key, spellings)| Some((&**key, spellings.last()?)))
    }

    pub(super) fn environment(variables: &Variables) -> Self {
        let mut source = Self {
            is_environment: true,
            ..Self::default()
        };
        // Capitals come last in this order, so they take precedence.
        for (name, value) in variables.iter().rev() {
            source.insert(name, value.as_str().into(), Place::variable(name), false);
        }
        source
    }

    pub(super) fn system_properties(variables: &Variables) -> Self {
        let mut source = Self::default();
        for variable in JVM_OPTIONS {
            let mut is_quoted = false;
            let ends_option = |c: char| {
                is_quoted ^= matches!(c, '"' | '\'');
                c.is_whitespace() && !is_quoted
            };
            let options = variables.get(variable).map_or("", String::as_str);
            for option in options.split(ends_option) {
                let option = option.replace(['"', '\''], "");
                if let Some((name, value)) = option
                    .strip_prefix("-D")
                    .and_then(|rest| rest.split_once('='))
                {
                    source.insert(name, value.into(), Place::variable(variable), false);
                }
            }
        }
        source
    }

    pub(super) fn of_json(text: &str, start: &Place) -> Result<Self, Problem> {
        let mut source = Self {
            skips_null: true,
            ..Self::default()
        };
        for document in yaml::documents(text, start)? {
            source.flatten("", &document, start);
        }
        Ok(source)
    }

    pub(super) fn of_yaml(documents: &[Node]) -> Vec<Rc<Self>> {
        let of_document = |document: &Node| {
            let mut source = Self::default();
            source.flatten("", document, &document.place);
            source.into()
        };
        documents.iter().map(of_document).collect()
    }

    fn flatten(&mut self, name: &str, node: &Node, key: &Place) {
        match &node.value {
            _ if name.len() > MAX_NAME => {}
            Value::Null if self.skips_null => {}
            Value::Map(entries) => {
                for entry in entries.iter() {
                    let dot = if name.is_empty() { "" } else { "." };
                    let name = format!("{name}{dot}{}", entry.key);
                    self.flatten(&name, &entry.node, &entry.place);
                }
            }
            Value::List(items) if !items.is_empty() => {
                for (index, item) in items.iter().enumerate() {
                    self.flatten(&format!("{name}[{index}]"), item, &item.place);
                }
            }
            Value::Text(text, Style::Block) => {
                self.insert(name, text.clone(), node.place.clone(), true)
            }
            Value::Text(text, style) => {
                let is_typed = *style == Style::Plain && node.tag.is_none();
                let typed = is_typed.then(|| as_java_prints(text)).flatten();
                let text = typed.map_or(text.clone(), Rc::from);
                self.insert(name, text, key.clone(), false);
            }
            Value::Null | Value::List(_) => self.insert(name, "".into(), key.clone(), false),
        }
    }

    /// Spring reads ISO 8859-1, whatever the file was saved as. Only UTF-16 would be of no use so.
    pub(super) fn of_properties(bytes: &[u8], start: &Place) -> Vec<Rc<Self>> {
        let text = match bytes {
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => source::text(bytes),
            _ => encoding_rs::mem::decode_latin1(bytes),
        };
        // The parser would drop a last line that ends in a backslash.
        let text = text.replace("\r\n", "\n").replace('\r', "\n") + "\n";
        let lines: Vec<_> = text.lines().collect();
        let (mut documents, mut current) = (Vec::new(), Self::default());
        for entry in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
            let number = entry
                .as_ref()
                .map_or_else(|error| error.line_number(), |line| Some(line.line_number()));
            let number = number.unwrap_or_default();
            let line_before = |back| *lines.get(number.wrapping_sub(back)).unwrap_or(&"");
            let (line, place) = (line_before(1), start.at_line(number));
            match entry.map(|entry| entry.consume_content()) {
                Ok(LineContent::KVPair(name, text)) => {
                    current.insert(&name, text.into(), place, false)
                }
                // A separator that has a comment just before it, or any before the next key, is none.
                _ if matches!(line.trim_end(), "#---" | "!---")
                    && !line_before(2).trim_start().starts_with(&line[..1]) =>
                {
                    documents.extend((current.size > 0).then(|| std::mem::take(&mut current)));
                }
                _ if line.trim_start().starts_with(['#', '!']) => {
                    if current.size == 0 {
                        current = documents.pop().unwrap_or_default();
                    }
                }
                // The parser refuses the escapes of a surrogate pair, which matter only if they are used.
                _ => {
                    let name = line.trim_start().split(['=', ':', ' ', '\t']).next();
                    current.insert(name.unwrap_or_default(), "\u{fffd}".into(), place, false);
                }
            }
        }
        documents
            .into_iter()
            .chain([current])
            .map(Rc::new)
            .collect()
    }
}

/// Spring takes a plain scalar for a flag or a number if YAML 1.1 does, so `010` is 8 and `on` is `true`.
fn as_java_prints(text: &str) -> Option<String> {
    match text {
        "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "True" | "TRUE" => return Some("true".into()),
        "no" | "No" | "NO" | "off" | "Off" | "OFF" | "False" | "FALSE" => {
            return Some("false".into());
        }
        _ if !text.starts_with(|c: char| c.is_ascii_digit() || c == '+') => return None,
        _ => {}
    }
    let digits = text.replace('_', "");
    let digits = digits.trim_start_matches('+');
    if digits.contains(['.', 'e', 'E']) && !digits.starts_with("0x") {
        let fraction: f64 = digits.parse().ok()?;
        return (fraction < 1e7).then(|| format!("{fraction:?}"));
    }
    let radixes = [("0x", 16), ("0b", 2), ("0", 8), ("", 10)];
    let (digits, radix) = radixes
        .into_iter()
        .find_map(|(prefix, radix)| Some((digits.strip_prefix(prefix)?, radix)))?;
    Some(u128::from_str_radix(digits, radix).ok()?.to_string())
}
