//! What must be masked. In a form, `§` is where the secret stands.

use super::{BASE62, LETTERS, Random, escaped, masked, masked_json};
use crate::mask;

const PASSWORD_FORMS: &[&str] = &[
    "DB_PASS=§",
    "DB_PASS=§\nDB_USER=app",
    "export MYSQL_PWD='§'",
    "PGPASSWORD=§ psql -h db",
    "docker run -e \"SMTP_PASSWORD=§\" mail",
    "      - REDIS_PASS=§\r\n",
    "ADMIN_PASSWORD_PROD = \"§\"",
    "  password: §\n  user: app",
    "  POSTGRES_PASSWORD: § # rotated",
    "passphrase: '§'",
    "password = §\n",
    "spring.datasource.password=§",
    "{\"dbPassword\": \"§\", \"port\": 1}",
    "connect(user='app', passwd='§')",
    "const pass: string = \"§\";",
    "os.environ[\"DB_PASSWORD\"] = \"§\"",
    "define('DB_PASSWORD', '§');",
    "Server=db;User Id=app;Password=§;Encrypt=true",
    "<password>§</password>",
    "tool --password § --verbose",
    "tool --db-pass=§",
    "[\"--password\", \"§\"]",
    "ENV DB_PASSWORD §",
    "- name: DB_PASSWORD\n  value: \"§\"",
    "CREATE USER app WITH PASSWORD '§';",
    "create user app identified by '§';",
    "machine git.example login ann password §",
    "requirepass §",
    "curl -s -u ann:§ https://a.example",
    "mysql -u root -p§ shop",
    "sshpass -p '§' ssh host",
    "postgres://app:§@db.example/app",
];

const KEY_FORMS: &[&str] = &[
    "{\"token\": \"§\"}",
    "token: §",
    "token = '§'",
    "GH_TOKEN=§",
    "STRIPE_KEY=§",
    "AZURE_DEVOPS_PAT=§",
    "secret_key_base: §",
    "aws_secret_access_key = §",
    "client-key-data: §",
    "SECRET_KEY = b'§'",
    "//registry.example/:_authToken=§",
    "{\"auth\": \"§\"}",
    "Authorization: Token §",
    "-H 'authorization: ApiKey §'",
    "{\"Authorization\": \"§\"}",
    "X-Api-Key: §\r\n",
    "PRIVATE-TOKEN: §",
    "headers.set(\"X-Auth-Token\", \"§\")",
    "Cookie: theme=dark; session=§; lang=en",
    "https://a.example/v1?key=§&q=1",
    "https://a.example/v1?q=1&access_token=§#top",
    "The api_key=§, as agreed.",
    "tool login --token §",
];

/// The forms in which the secret is not masked exactly, whether they stand alone or in JSON text.
fn missed<'a>(forms: &[&'a str], secret: &str) -> Vec<&'a str> {
    let is_masked = |form: &str, secret: &str| {
        let found = masked(&form.replace('§', secret));
        let mask = mask::masks(&found).next().map(|mask| mask::of(mask.kind));
        mask.is_some_and(|mask| found == form.replace('§', &mask))
    };
    forms
        .iter()
        .copied()
        .filter(|form| !is_masked(form, secret) || !is_masked(&escaped(form), &escaped(secret)))
        .collect()
}

#[test]
fn passwords_that_people_choose_are_masked_whole_in_every_form() {
    let passwords = [
        ["Tr0ub4", "dor&3"],
        ["P@ssw", "0rd!2024"],
        ["Winter", "#2031"],
        ["Summer", "2031!"],
        ["Otter", "2031"],
        ["s3cr3t", "$tuff*9"],
        ["k9#Lm", "2$vQ!x"],
        ["$ecr3t", "!Moon7"],
        ["gr8-Blue", "^Heron"],
        ["x7(Qp)", "z+R2~w"],
    ];
    let misses: Vec<_> = passwords
        .map(|halves| (halves.concat(), missed(PASSWORD_FORMS, &halves.concat())))
        .into_iter()
        .filter(|(_, forms)| !forms.is_empty())
        .collect();
    assert!(misses.is_empty(), "{misses:#?}");
}

#[test]
fn a_variable_holds_a_password_however_plain_it_is() {
    for password in ["hunter2", "opensesame", "admin123", "48151623", "correct-horse-battery", "grüße!2031"]
    {
        assert_eq!(missed(&["DB_PASS=§", "DB_PASS=\"§\"\n"], password), [""; 0], "{password}");
    }
    assert_eq!(missed(&["DB_PASS=\"§\"", "password: '§'"], "correct horse battery staple"), [""; 0]);
}

/// The share of random secrets, in percent, that some part of stays unmasked. It prints the first few.
fn miss_rate(forms: &[&str], alphabet: &str, len: usize) -> f64 {
    let (mut random, mut misses) = (Random(7), 0);
    for round in 0..2000 {
        let (form, secret) = (forms[round % forms.len()], random.text(alphabet, len));
        if !missed(&[form], &secret).is_empty() {
            misses += 1;
            if misses <= 8 {
                println!(
                    "  {:?} became {:?}",
                    form.replace('§', &secret),
                    masked(&form.replace('§', &secret))
                );
            }
        }
    }
    println!("{misses} of 2000 missed: {len} of {alphabet}");
    f64::from(misses) / 20.0
}

#[test]
fn generated_keys_are_masked() {
    let kinds = [
        (BASE62.to_owned(), 20),
        (BASE62.to_owned(), 40),
        (format!("{BASE62}+/"), 40),
        (format!("{BASE62}-_"), 32),
        (format!("{LETTERS}0123456789"), 24),
        ("0123456789abcdef".into(), 32),
    ];
    let rates = kinds.map(|(alphabet, len)| miss_rate(KEY_FORMS, &alphabet, len));
    assert!(rates.iter().all(|rate| *rate <= 0.5), "{rates:?}");
}

#[test]
fn generated_passwords_are_masked() {
    let kinds =
        [(BASE62.to_owned(), 12), (format!("{BASE62}!@#$%^&*"), 12), (format!("{BASE62}!@#$%^&*()-_=+"), 20)];
    let rates = kinds.map(|(alphabet, len)| miss_rate(PASSWORD_FORMS, &alphabet, len));
    assert!(rates.iter().all(|rate| *rate <= 3.0), "{rates:?}");
}

#[test]
fn a_json_string_is_named_by_its_key_its_flag_or_its_neighbour() {
    let key = Random(3).text(BASE62, 24);
    for form in [
        r#"{"token":"§"}"#,
        r#"{"headers":{"Authorization":"Token §"}}"#,
        r#"{"cookie":"a=b; sid=§"}"#,
        r#"{"args":["--verbose","--password","§"]}"#,
        r#"{"env":[{"name":"DB_PASS","value":"§"}]}"#,
    ] {
        assert_eq!(masked_json(&form.replace('§', &key)), form.replace('§', &mask::of("named-secret")));
    }
}

#[test]
fn filler_and_markers_do_not_hide_a_real_key() {
    let body = Random(5).text(BASE62, 36);
    for ending in ["x".repeat(80), "EXAMPLE".into(), "yourTokenHere".into()] {
        assert_eq!(masked(&format!("ghp_{body}{ending}")), mask::of("github-token"));
    }
}
