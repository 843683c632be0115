//! Draws a run's ratios as an SVG. It has no background, and its colours suit a light page and a dark one.

use std::path::Path;
use std::{fs, io};

const WIDTH: usize = 600;
const LINE: usize = 22;
/// Where the bars start, and how long the longest is.
const LEFT: f64 = 170.0;
const LONGEST: f64 = 370.0;
/// Longer bars are cut short, so that one slow route does not flatten the rest.
const LARGEST_RATIO: f64 = 5.0;
const GREY: &str = "#737d87";
const BLUE: &str = "#2f7de1";

/// What the sections have measured so far.
#[derive(Default)]
pub(crate) struct Chart {
    pub(crate) stdio: Option<Panel>,
    pub(crate) http: Option<Panel>,
}

pub(crate) struct Panel {
    pub(crate) title: &'static str,
    /// Each route's label and ratio.
    pub(crate) bars: Vec<(&'static str, f64)>,
}

impl Chart {
    pub(crate) fn write(&self, file: &Path) -> io::Result<()> {
        let (mut elements, mut top) = (Vec::<String>::new(), 0);
        for panel in [&self.stdio, &self.http] {
            let panel = panel.as_ref().filter(|panel| !panel.bars.is_empty());
            let panel = panel
                .ok_or_else(|| io::Error::other("no chart: it needs the relay's and nginx's figures"))?;
            elements.extend(panel.draw(top));
            top += (panel.bars.len() + 2) * LINE;
        }
        let (height, elements) = (top - LINE / 2, elements.join("\n"));
        let size = format!(r#"width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}""#);
        let style = format!(r#"font-family="system-ui, sans-serif" font-size="13" fill="{GREY}""#);
        fs::write(
            file,
            format!("<svg xmlns=\"http://www.w3.org/2000/svg\" {size} {style}>\n{elements}\n</svg>\n"),
        )
        .map_err(|error| io::Error::other(format!("cannot write {}: {error}", file.display())))
    }
}

impl Panel {
    fn draw(&self, top: usize) -> Vec<String> {
        let largest = self.bars.iter().map(|(_, ratio)| *ratio).fold(0.0, f64::max).min(LARGEST_RATIO);
        let mut elements = vec![format!(r#"<text y="{}" font-weight="600">{}</text>"#, top + 16, self.title)];
        for (index, &(label, ratio)) in self.bars.iter().enumerate() {
            let y = top + (index + 1) * LINE + 6;
            let length = (ratio.min(largest) / largest * LONGEST).max(1.0);
            let (colour, opacity) = if label.starts_with("Callgate") { (BLUE, 1.0) } else { (GREY, 0.6) };
            // A bar that was cut short ends in a point.
            let end = if ratio > largest { "l8 7l-8 7" } else { "v14" };
            let (baseline, label_x, ratio_x) = (y + 12, LEFT - 8.0, LEFT + length + 12.0);
            elements.extend([
                format!(r#"<text x="{label_x}" y="{baseline}" text-anchor="end">{label}</text>"#),
                format!(
                    r#"<path d="M{LEFT} {y}h{length:.1}{end}H{LEFT}z" fill="{colour}" opacity="{opacity}"/>"#
                ),
                format!(r#"<text x="{ratio_x:.1}" y="{baseline}">{ratio:.2}</text>"#),
            ]);
        }
        elements
    }
}
