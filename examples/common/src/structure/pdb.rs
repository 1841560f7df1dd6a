//! The PDB format: `ATOM`, `HETATM`, `CRYST1`, `SCALEn`, `MODEL`, `ENDMDL` and `END` records.
//!
//! Serial numbers are never parsed, so every way of numbering atoms past 99,999 within the columns
//! works. Of a residue's alternate locations the first is kept. Crystal symmetry is not applied.

use std::collections::HashMap;
use std::mem;

use super::error::LineError;
use super::lattice::{self, Cell};
use super::pdb_frames::{self, Extent, Stated};
use super::pdb_record::{Columns, Record};
use super::{Structure, element, lines};

const ATOM_NAME: Columns = 13..=16;
const ALTERNATE_LOCATION: Columns = 17..=17;
const RESIDUE_NAME: Columns = 18..=21;
const RESIDUE_ID: Columns = 22..=27;
const POSITION: [Columns; 3] = [31..=38, 39..=46, 47..=54];
const ELEMENT: Columns = 77..=78;
const CELL_LENGTHS: [Columns; 3] = [7..=15, 16..=24, 25..=33];
const CELL_ANGLES: [Columns; 3] = [34..=40, 41..=47, 48..=54];
const SCALE_ROW: [Columns; 3] = [11..=20, 21..=30, 31..=40];

pub fn parse(text: &str) -> Result<Vec<Structure>, LineError> {
    let mut reader = Reader::default();
    for line in lines::numbered(text) {
        let record = Record::new(line.text);
        reader.read_record(&record, line.number).map_err(|message| line.error(message))?;
    }
    reader.finish()
}

#[derive(Default)]
struct Reader {
    finished: Vec<Structure>,
    extents: Vec<Extent>,
    current: Structure,
    extent: Extent,
    cells: Vec<Stated<Option<Cell>>>,
    scales: Vec<Stated<[[f64; 3]; 3]>>,
    /// The rows of a `SCALE` matrix that is not complete yet.
    scale_rows: Vec<Stated<[f64; 3]>>,
    /// For each residue that has alternate locations, the one that is kept.
    kept_locations: HashMap<String, String>,
}

impl Reader {
    fn read_record(&mut self, record: &Record, line: usize) -> Result<(), String> {
        match record.name().as_str() {
            name @ ("ATOM" | "HETATM") => {
                self.read_atom(record, name == "HETATM")?;
                self.extent.end = line;
            }
            "CRYST1" => self.cells.push(Stated { line, value: read_cell(record)? }),
            name @ ("SCALE1" | "SCALE2" | "SCALE3") => self.read_scale(record, name, line)?,
            "MODEL" => {
                self.end_frame();
                self.extent.model = line;
            }
            "ENDMDL" | "END" => {
                self.extent.end = line;
                self.end_frame();
            }
            _ => {}
        }
        Ok(())
    }

    fn read_atom(&mut self, record: &Record, is_hetero: bool) -> Result<(), String> {
        let position = record.numbers(POSITION, "a coordinate")?;
        if self.is_later_location(record) {
            return Ok(());
        }
        let symbol = element::from_pdb_symbol(record.field(ELEMENT).trim()).unwrap_or_else(|| {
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
        let kept = self.kept_locations.entry(record.field(RESIDUE_ID));
        *kept.or_insert_with(|| location.clone()) != location
    }

    fn read_scale(&mut self, record: &Record, name: &str, line: usize) -> Result<(), String> {
        let expected = format!("SCALE{}", self.scale_rows.len() + 1);
        if name != expected {
            return Err(format!("expected {expected}, got {name}"));
        }
        let value =
            record.spaced_numbers().map_or_else(|| record.numbers(SCALE_ROW, "a scale"), Ok)?;
        self.scale_rows.push(Stated { line, value });
        if let [u, v, w] = self.scale_rows[..] {
            self.scales.push(Stated { line: u.line, value: [u.value, v.value, w.value] });
            self.scale_rows.clear();
        }
        Ok(())
    }

    fn end_frame(&mut self) {
        self.kept_locations.clear();
        let extent = mem::take(&mut self.extent);
        if !self.current.positions.is_empty() {
            self.finished.push(mem::take(&mut self.current));
            self.extents.push(extent);
        }
    }

    fn finish(mut self) -> Result<Vec<Structure>, LineError> {
        let found = self.current.positions.len();
        let expected = self.finished.last().map_or(0, |frame| frame.positions.len());
        if self.extent.model > 0 && found < expected {
            let message = format!(
                "this MODEL has no ENDMDL, and only {found} of {expected} atoms; is the file cut short?"
            );
            return Err(LineError { line: self.extent.model, message });
        }
        if let Some(&Stated { line, .. }) = self.scale_rows.last() {
            return Err(LineError { line, message: "expected SCALE1, SCALE2 and SCALE3".into() });
        }
        self.end_frame();

        let cells = pdb_frames::assign("CRYST1", &self.cells, &self.extents)?;
        let scales = pdb_frames::assign("SCALE", &self.scales, &self.extents)?;
        for ((frame, cell), scale) in self.finished.iter_mut().zip(cells).zip(scales) {
            frame.cell = cell.and_then(|cell| cell.value);
            frame.pbc = [frame.cell.is_some(); 3];
            if let (Some(cell), Some(Stated { line, value })) = (&mut frame.cell, scale) {
                *cell =
                    lattice::turned(*cell, value).map_err(|message| LineError { line, message })?;
            }
        }
        Ok(self.finished)
    }
}

fn read_cell(record: &Record) -> Result<Option<Cell>, String> {
    // Columns are needed only where the numbers run together.
    let (lengths, angles) = match record.spaced_numbers() {
        Some([a, b, c, alpha, beta, gamma]) => ([a, b, c], [alpha, beta, gamma]),
        None => (
            record.numbers(CELL_LENGTHS, "a cell length")?,
            record.numbers(CELL_ANGLES, "a cell angle")?,
        ),
    };
    // The format asks for a 1 Å cube where there is no crystal; some programs write zeros.
    let is_placeholder = lengths == [1.0; 3] || lengths == [0.0; 3];
    (!is_placeholder).then(|| lattice::from_parameters(lengths, angles)).transpose()
}
