//! Writes to the terminal without trusting the text or the pipe.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use unicode_width::UnicodeWidthStr;

use crate::failure::Failure;

/// A reader that has gone, as `head` does, is no failure.
pub fn print(text: impl AsRef<[u8]>) -> Result<(), Failure> {
    let mut stdout = io::stdout();
    let written = stdout.write_all(text.as_ref());
    match written.and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.map_err(Failure::system("write the output")),
    }
}

pub fn warn(message: impl Display) {
    print_error(&format!("rlock: {message}\n"));
}

/// A message may quote any argument, and a URL in the wrong place still has its password.
pub fn print_error(message: &str) {
    let mut message = message.to_owned();
    for argument in std::env::args_os() {
        let argument = argument.to_string_lossy();
        let value = match argument.split_once('=') {
            Some((option, value)) if option.starts_with('-') => value,
            _ => &argument,
        };
        if value.contains("://") && (value.contains('@') || value.contains("Password=")) {
            message = message.replace(value, "<URL>");
        }
    }
    let lines = message.split('\n').map(|line| {
        // The library's messages have their names escaped already.
        let pieces: Vec<_> = line.split('\\').map(printable).collect();
        pieces.join("\\")
    });
    let _ = io::stderr().write_all(lines.collect::<Vec<_>>().join("\n").as_bytes());
}

/// Spells out backslashes, control characters and invisible ones, as Rust does.
pub fn printable(text: &str) -> String {
    let escaped = text.escape_debug().to_string();
    escaped.replace("\\'", "'").replace("\\\"", "\"")
}

/// Aligns the cells in columns, and makes them printable.
pub fn table(rows: &[Vec<String>]) -> String {
    let rows: Vec<Vec<_>> = rows
        .iter()
        .map(|row| row.iter().map(|cell| printable(cell)).collect())
        .collect();
    let mut widths = vec![0; rows.first().map_or(0, Vec::len)];
    for row in &rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.width().max(*width);
        }
    }
    let mut text = String::new();
    for row in &rows {
        let padded = row.iter().zip(&widths);
        let line: String = padded
            .map(|(cell, width)| format!("{cell}{}  ", " ".repeat(width - cell.width())))
            .collect();
        text.extend([line.trim_end(), "\n"]);
    }
    text
}

/// One line of ASCII. JSON itself lets DEL and the C1 controls through.
pub fn json(value: &serde_json::Value) -> String {
    let mut text = String::new();
    for unit in value.to_string().encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ b' '..=b'~') => text.push(byte.into()),
            _ => text += &format!("\\u{unit:04x}"),
        }
    }
    text + "\n"
}
