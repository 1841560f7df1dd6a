//! Line and scatter plots, as SVG files.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use plotters::prelude::*;

const COLOURS: [RGBColor; 3] = [RGBColor(0, 114, 178), RGBColor(213, 94, 0), RGBColor(0, 158, 115)];

/// Points under a name for the legend.
pub struct Series<'a> {
    pub name: &'a str,
    pub points: Vec<(f64, f64)>,
    /// A line if true, otherwise dots.
    pub joined: bool,
}

pub struct Plot<'a> {
    pub title: &'a str,
    pub x_label: &'a str,
    pub y_label: &'a str,
    pub series: Vec<Series<'a>>,
}

impl Plot<'_> {
    /// Writes the file and prints its path.
    pub fn save(&self, path: &Path) -> Result<()> {
        self.draw(path).with_context(|| format!("cannot write {}", path.display()))?;
        println!("plot: {}", path.display());
        Ok(())
    }

    fn draw(&self, path: &Path) -> Result<()> {
        let points = || self.series.iter().flat_map(|series| &series.points);
        let canvas = SVGBackend::new(path, (720, 540)).into_drawing_area();
        canvas.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(&canvas)
            .caption(self.title, ("sans-serif", 24))
            .margin(16)
            .x_label_area_size(48)
            .y_label_area_size(64)
            .build_cartesian_2d(axis(points().map(|p| p.0)), axis(points().map(|p| p.1)))?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .label_style(("sans-serif", 16))
            .x_desc(self.x_label)
            .y_desc(self.y_label)
            .draw()?;

        for (series, &colour) in self.series.iter().zip(COLOURS.iter().cycle()) {
            let points = series.points.iter().copied();
            let drawn = if series.joined {
                chart.draw_series(LineSeries::new(points, colour.stroke_width(2)))?
            } else {
                chart.draw_series(points.map(|at| Circle::new(at, 2, colour.mix(0.4).filled())))?
            };
            drawn
                .label(series.name)
                .legend(move |(x, y)| Circle::new((x + 10, y), 5, colour.filled()));
        }
        chart
            .configure_series_labels()
            .position(SeriesLabelPosition::UpperMiddle)
            .label_font(("sans-serif", 16))
            .background_style(WHITE.mix(0.8))
            .draw()?;
        Ok(canvas.present()?)
    }
}

/// Covers zero and the finite values, with a margin.
fn axis(values: impl Iterator<Item = f64>) -> Range<f64> {
    let finite = values.filter(|value| value.is_finite());
    let (low, high) = finite.fold((0.0, 1e-9), |(low, high), v| (v.min(low), v.max(high)));
    low * 1.05..high * 1.05
}
