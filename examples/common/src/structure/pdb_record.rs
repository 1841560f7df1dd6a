//! One line of a PDB file.

use std::ops::RangeInclusive;

use super::lines;

/// Columns counted from 1, as the format's specification does.
pub type Columns = RangeInclusive<usize>;

const RECORD_NAME: Columns = 1..=6;

/// A line with its tabs expanded, addressed by column.
pub struct Record(Vec<char>);

impl Record {
    pub fn new(line: &str) -> Self {
        const TAB_STOP: usize = 8;
        let mut columns = Vec::with_capacity(line.len());
        for character in line.trim().chars() {
            match character {
                '\t' => columns.resize((columns.len() + 1).next_multiple_of(TAB_STOP), ' '),
                _ if character.is_whitespace() => columns.push(' '),
                _ => columns.push(character),
            }
        }
        Self(columns)
    }

    pub fn name(&self) -> String {
        let field = self.field(RECORD_NAME).to_ascii_uppercase();
        // A serial number of six or seven digits may reach into the name's columns.
        if field.trim_end_matches(|c: char| c.is_ascii_digit() || c == ' ') == "ATOM" {
            return "ATOM".into();
        }
        field.split(' ').next().unwrap_or_default().into()
    }

    /// The text in `columns`, padded with spaces past the end of the line.
    pub fn field(&self, columns: Columns) -> String {
        columns.map(|column| self.0.get(column - 1).unwrap_or(&' ')).collect()
    }

    pub fn numbers(&self, [x, y, z]: [Columns; 3], what: &str) -> Result<[f64; 3], String> {
        Ok([self.number(x, what)?, self.number(y, what)?, self.number(z, what)?])
    }

    /// The first `N` words after the name, if all are numbers, whatever their columns.
    pub fn spaced_numbers<const N: usize>(&self) -> Option<[f64; N]> {
        let rest = String::from_iter(self.0.iter().skip(*RECORD_NAME.end()));
        let numbers = rest.split_whitespace().take(N).map(|word| lines::number(word, "").ok());
        numbers.collect::<Option<Vec<_>>>()?.try_into().ok()
    }

    fn number(&self, columns: Columns, what: &str) -> Result<f64, String> {
        let (first, last) = (*columns.start(), *columns.end());
        if self.0.len() < last {
            return Err(format!(
                "expected {what} in columns {first}-{last}, but the line ends at column {}",
                self.0.len()
            ));
        }
        let field = self.field(columns);
        // Without the point, a residue number in a shifted line could pass for a coordinate.
        match lines::number(field.trim(), what) {
            Ok(value) if field.contains('.') => Ok(value),
            _ => Err(format!(
                "expected {what} with a decimal point in columns {first}-{last}, got {field:?}"
            )),
        }
    }
}
