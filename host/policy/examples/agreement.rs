//! Measures how often the classifier agrees with a JSONL file of tools, each with a `category`.

use std::error::Error;
use std::fs::File;
use std::io::{BufRead, BufReader};

use callgate_mcp::{Json, printable};
use callgate_policy::{Category, classify};

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args().nth(1).ok_or("usage: agreement FILE.jsonl")?;
    let file = File::open(&path).map_err(|error| format!("{path}: {error}"))?;
    let (mut tools, mut agreed, mut changing, mut called_read) = (0, 0, 0, 0);
    for (number, line) in (1..).zip(BufReader::new(file).lines()) {
        let line = line?;
        if line.trim().is_empty() {
            continue;
        }
        let tool = Json::parse(line).map_err(|error| format!("line {number}: {error}"))?;
        let label = tool.get("category").and_then(|label| Category::parse(&label.as_str()?));
        let label = label.ok_or_else(|| format!("line {number}: no known category"))?;
        let class = classify(&tool);
        let changes = matches!(label, Category::Write | Category::Execute | Category::Destructive);
        tools += 1;
        agreed += u32::from(class.category == label);
        changing += u32::from(changes);
        called_read += u32::from(changes && class.category == Category::Read);
        if class.category != label {
            let name = tool.get("name").unwrap_or_else(Json::null);
            let (label, called) = (label.as_str(), class.category.as_str());
            let report = format!("{}: labelled {label}, called {called}. {}", name.text(), class.why);
            println!("{}", printable(&report));
        }
    }
    println!("agreement: {}", share(agreed, tools));
    println!("write, execute or destructive called read: {}", share(called_read, changing));
    Ok(())
}

fn share(part: u32, whole: u32) -> String {
    format!("{part} of {whole} ({:.1}%)", 100.0 * f64::from(part) / f64::from(whole.max(1)))
}
