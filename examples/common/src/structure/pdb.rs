//! The PDB format: `ATOM`, `HETATM`, `CRYST1`, `MODEL`, `ENDMDL` and `END` records.
//!
//! Serial numbers are never parsed, so every way of numbering atoms past 99,999 within the columns
//! works. Of a residue's alternate locations the first is kept. Crystal symmetry is not applied.

use std::ops::RangeInclusive;

use super::error::LineError;
use super::text::{self, Line};
use super::{Structure, element};

type Cell = [[f64; 3]; 3];

/// Columns counted from 1, as the format's specification does.
type Columns = RangeInclusive<usize>;

const RECORD_NAME: Columns = 1..=6;
const ATOM_NAME: Columns = 13..=16;
const ALTERNATE_LOCATION: Columns = 17..=17;
const RESIDUE_NAME: Columns = 18..=21;
const RESIDUE_ID: Columns = 22..=27;
const POSITION: [Columns; 3] = [31..=38, 39..=46, 47..=54];
const ELEMENT: Columns = 77..=78;
const CELL_LENGTHS: [Columns; 3] = [7..=15, 16..=24, 25..=33];
const CELL_ANGLES: [Columns; 3] = [34..=40, 41..=47, 48..=54];

pub fn parse(text: &str) -> Result<Vec<Structure>, LineError> {
    let mut reader = Reader::default();
    for line in text::lines(text) {
        reader.read_record(line).map_err(|message| line.error(message))?;
    }
    reader.finish()
}

#[derive(Default)]
struct Reader<'a> {
    finished: Vec<Structure>,
    current: Structure,
    /// Holds for later frames too, until another `CRYST1` replaces it.
    cell: Option<Cell>,
    /// The `CRYST1` record that no finished frame has used yet.
    pending_cell: Option<Line<'a>>,
    open_model: Option<Line<'a>>,
    /// The last residue that had alternate locations, and the one kept for it.
    kept_location: Option<(String, String)>,
}

impl<'a> Reader<'a> {
    fn read_record(&mut self, line: Line<'a>) -> Result<(), String> {
        let record = Record::new(line.text);
        match record.name().as_str() {
            "ATOM" => self.read_atom(&record, false)?,
            "HETATM" => self.read_atom(&record, true)?,
            "CRYST1" => self.read_cell(&record, line)?,
            "MODEL" if !self.current.positions.is_empty() => {
                return Err("expected ENDMDL between the atoms above and this MODEL".into());
            }
            "MODEL" => self.open_model = Some(line),
            "ENDMDL" | "END" => self.end_frame(),
            _ => {}
        }
        Ok(())
    }

    fn read_atom(&mut self, record: &Record, is_hetero: bool) -> Result<(), String> {
        let position = record.numbers(POSITION, "a coordinate")?;
        if self.is_later_location(record) {
            return Ok(());
        }
        let symbol = element::from_symbol(record.field(ELEMENT).trim()).unwrap_or_else(|| {
            element::from_pdb_name(&record.field(ATOM_NAME), &record.field(RESIDUE_NAME), is_hetero)
        });
        self.current.symbols.push(symbol.into());
        self.current.positions.push(position);
        Ok(())
    }

    fn is_later_location(&mut self, record: &Record) -> bool {
        let location = record.field(ALTERNATE_LOCATION);
        if location == " " {
            return false;
        }
        let residue = record.field(RESIDUE_ID);
        match &self.kept_location {
            Some((kept_residue, kept)) if *kept_residue == residue => *kept != location,
            _ => {
                self.kept_location = Some((residue, location));
                false
            }
        }
    }

    fn read_cell(&mut self, record: &Record, line: Line<'a>) -> Result<(), String> {
        let lengths = record.numbers(CELL_LENGTHS, "a cell length")?;
        let angles = record.numbers(CELL_ANGLES, "a cell angle")?;
        // The format asks for a 1 Å cube where there is no crystal; some programs write zeros.
        let is_placeholder = lengths == [1.0; 3] || lengths == [0.0; 3];
        let cell = if is_placeholder { None } else { Some(lattice_vectors(lengths, angles)?) };
        // A cell in the header may be overridden by one inside the model.
        let model_start = self.open_model.map_or(0, |model| model.number);
        if let Some(earlier) = self.pending_cell
            && earlier.number > model_start
            && cell != self.cell
        {
            return Err(format!("this CRYST1 contradicts the one on line {}", earlier.number));
        }
        self.cell = cell;
        self.pending_cell = Some(line);
        Ok(())
    }

    fn end_frame(&mut self) {
        self.open_model = None;
        self.kept_location = None;
        if !self.current.positions.is_empty() {
            self.current.cell = self.cell;
            self.current.pbc = [self.cell.is_some(); 3];
            self.finished.push(std::mem::take(&mut self.current));
            self.pending_cell = None;
        }
    }

    fn finish(mut self) -> Result<Vec<Structure>, LineError> {
        if let Some(model) = self.open_model {
            return Err(model.error("this MODEL has no ENDMDL; is the file cut short?"));
        }
        self.end_frame();
        match self.pending_cell {
            Some(line) => Err(line.error("no atoms follow this CRYST1")),
            None => Ok(self.finished),
        }
    }
}

/// Places `a` along x and `b` in the xy plane. Angles are in degrees.
fn lattice_vectors(lengths: [f64; 3], angles: [f64; 3]) -> Result<Cell, String> {
    let [a, b, c] = lengths;
    // The cosine of a rounded right angle is 6e-17, which would make every box triclinic.
    let [cos_alpha, cos_beta, cos_gamma] =
        angles.map(|angle| if angle == 90.0 { 0.0 } else { angle.to_radians().cos() });
    let sin_gamma = (1.0 - cos_gamma * cos_gamma).sqrt();
    let c_y = (cos_alpha - cos_beta * cos_gamma) / sin_gamma;
    let c_z_squared = 1.0 - cos_beta * cos_beta - c_y * c_y;

    const ROUNDING_ERROR: f64 = 1e-12;
    let has_volume = lengths.iter().all(|&length| length > 0.0)
        && angles.iter().all(|&angle| 0.0 < angle && angle < 180.0)
        && c_z_squared > ROUNDING_ERROR;
    if !has_volume {
        return Err(format!("no cell has the lengths {lengths:?} and the angles {angles:?}"));
    }
    Ok([
        [a, 0.0, 0.0],
        [b * cos_gamma, b * sin_gamma, 0.0],
        [c * cos_beta, c * c_y, c * c_z_squared.sqrt()],
    ])
}

/// A line with its tabs expanded, addressed by column.
struct Record(Vec<char>);

impl Record {
    fn new(line: &str) -> Self {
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

    fn name(&self) -> String {
        let field = self.field(RECORD_NAME).to_ascii_uppercase();
        // A serial number of six or seven digits may reach into the name's columns.
        if field.trim_end_matches(|c: char| c.is_ascii_digit() || c == ' ') == "ATOM" {
            return "ATOM".into();
        }
        field.split(' ').next().unwrap_or_default().into()
    }

    /// The text in `columns`, padded with spaces past the end of the line.
    fn field(&self, columns: Columns) -> String {
        columns.map(|column| self.0.get(column - 1).unwrap_or(&' ')).collect()
    }

    fn numbers(&self, [x, y, z]: [Columns; 3], what: &str) -> Result<[f64; 3], String> {
        Ok([self.number(x, what)?, self.number(y, what)?, self.number(z, what)?])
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
        match text::number(field.trim(), what) {
            Ok(value) if field.contains('.') => Ok(value),
            _ => Err(format!(
                "expected {what} with a decimal point in columns {first}-{last}, got {field:?}"
            )),
        }
    }
}
