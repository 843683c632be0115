//! The small page that a person sees at the end of a sign-in in the browser.

/// The headers of a page or redirect whose URL holds a code or a link, which no cache or other site may keep.
pub const HEADERS: [(&str, &str); 5] = [
    ("content-type", "text/html; charset=utf-8"),
    ("cache-control", "no-store"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
    ("content-security-policy", "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"),
];

/// A link at the end of a page.
pub struct Action<'a> {
    /// What the link says.
    pub label: &'a str,
    /// Where it leads.
    pub url: &'a url::Url,
}

/// Returns a page with a heading and one paragraph, both of which are plain text.
pub fn html(title: &str, text: &str) -> String {
    html_with(title, text, None)
}

/// Returns what [`html`] does, with a link after the paragraph.
pub fn html_with(title: &str, text: &str, action: Option<Action<'_>>) -> String {
    let (title, text) = (escape(title), escape(text));
    let action = action.map_or_else(String::new, |Action { label, url }| {
        format!("<p><a href=\"{}\">{}</a></p>", escape(url.as_str()), escape(label))
    });
    format!(
        "<!doctype html><html lang=\"en\"><meta charset=\"utf-8\">\
         <meta name=\"viewport\" content=\"width=device-width\"><title>{title} - Callgate</title>\
         <style>:root{{color-scheme:light dark}}\
         body{{font:1rem/1.5 system-ui,sans-serif;max-width:36rem;margin:4rem auto;padding:0 1rem;\
         overflow-wrap:anywhere}}</style><main><h1>{title}</h1><p>{text}</p>{action}</main></html>\n"
    )
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text() {
        let page = html("<b>", r#"a & "b" <img src=x>"#);
        assert!(page.contains("<h1>&lt;b&gt;</h1><p>a &amp; &quot;b&quot; &lt;img src=x&gt;</p>"), "{page}");
    }
}
