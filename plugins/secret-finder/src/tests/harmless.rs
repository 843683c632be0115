//! What must pass: source code, examples and messages.

use super::{BASE62, Random, escaped, masked};

#[track_caller]
fn assert_pass(lines: &str) {
    let changed: Vec<_> = lines
        .lines()
        .flat_map(|line| [line.to_owned(), escaped(&format!("{line}\n"))])
        .filter(|line| masked(line) != *line)
        .map(|line| format!("{line}  =>  {}", masked(&line)))
        .collect();
    assert!(changed.is_empty(), "\n{}", changed.join("\n"));
}

#[test]
fn source_code_passes() {
    assert_pass(
        r##"password = request.form["password"]
password = self.cleaned_data.get('password1')
password = password1
self.password = new_password2
password = getpass.getpass("Password: ")
password = base64.b64decode(encoded).decode("utf-8")
hashed_password = bcrypt.hashpw(password.encode('utf8'), salt)
def login(user: str, password: str | None = None) -> Token:
connect(host=host, password=args.pw1, port=5432)
connect(PASSWORD=settings.db_pass)
SECRET_KEY = os.environ.get("SECRET_KEY", "dev")
SECRET_KEY=get_random_secret_key()
const token = await getOAuth2AccessTokenFromCache(user1);
const apiKey = process.env.OPENAI_API_KEY ?? "";
const password = process.env.DB_PASS!;
const secret = base64EncodedSecretValue;
accessToken: oauth2Client.credentials.access_token,
token: response.data.v2AccessToken
password: z.string().min(8).max(128),
password?: string;
privateKey: Uint8Array
secret: this.#secret
{password:e.target.value,token:t,secret:n1}
if (password === confirm1 && token == other2) {}
const url = "https://a.example/?password=" + encodeURIComponent(pw1) + "&a=b";
const url = "password="+pw1+"&user=ann";
const header = `Authorization: Bearer ${token}`;
headers = {"Authorization": f"Token {self.api_token}"}
headers["Authorization"] = "Bearer " + accessToken2
pub password: Option<Secret<String>>,
let secret: [u8; 32] = rand::random();
let private_key = Ed25519KeyPair::from_pkcs8(&bytes)?;
signing_key: &Ed25519PrivateKey,
pub const BAD_PASSWORD: Status = -1073741718i32;
const RENDER_PASS: D3D12_RENDER_PASS_FLAGS = 1;
pub const PRIVATE_KEY: X509KeyUsageFlags = 2;
Password string `json:"password" validate:"min=8"`
password := os.Getenv("DB_PASS")
$password = $_POST['password1'];
'password' => $this->config['db2'],
password: params[:password]
String password = props.getProperty("db.password");
char *password = argv[2];
first_pass = lexer2.run
PASS=$((PASS+1))
PASS="\033[32mPASS\033[0m"
PASSWORD=$(cat /run/secrets/db1)
PASSWORD="$1"
PWD=/home/ann/project2
--- PASS: TestLogin (0.00s)
PASSWORD_REGEX = "^(?=.*[A-Z])(?=.*\d).{8,}$"
password: /^(?=.*[a-z])(?=.*\d).{8,}$/,
password: "#password-input",
const RESET_PASSWORD = "auth/RESET_PASSWORD";
ACCESS_TOKEN = "access_token"
TOKEN_KEY = "myapp.auth.token.v2"
EOS_TOKEN = "<|endoftext|>"
MAX_TOKEN=100000
"registry-auth-token": "^5.0.2",
"@octokit/auth-token": "5.1.1-beta.2",
UPDATE users SET password = $1 WHERE token = $2;
UPDATE users SET password = crypt(:pw, gen_salt('bf'))
<input type="password" name="password" autocomplete="current-password">
<Field password={form.password1} token={token2} />
  --password PASSWORD   the password to use
  --token <token>       see https://a.example/v2/tokens"##,
    );
}

#[test]
fn settings_that_point_elsewhere_pass() {
    assert_pass(
        r#"password: ${{ secrets.DB_PASS }}
password: "{{ vault_db1_password }}"
password: <%= ENV['DB_PASS'] %>
password: !Ref DatabasePassword2
password: var.db1_password
DB_PASS=${DB_PASS:-postgres}
DB_PASS=$OTHER_PASS2
DB_PASS=%DB_PASS%
DB_PASS= # set by deploy2
DB_PASSWORD_FILE=/run/secrets/db1
secret: tls-cert-2031
secretName: registry-credentials-7f9c5d8b
private_key: ./keys/id_ed25519
API_KEY=op://vault/item1/credential
TOKEN_URL=https://a.example/oauth2/token
CACHE_KEY=v1-deps-3f786850e387550fdab836ed
POSTGRES_PASSWORD=postgres
postgres://app:${DB_PASS}@db/app redis://:$REDIS_PASS@cache mysql://app:db_password@db
http://localhost:3000/users/ann@a.example http://host:port/@scope/name2
mysql -u root -p shop2031 and curl -u "$USER:$TOKEN" and curl --user-agent a:b1234"#,
    );
}

#[test]
fn messages_and_the_passwords_of_tests_pass() {
    assert_pass(
        r#"Password: must be at least 8 characters
"password": "Enter your password",
"password": "Mot de passe",
"password": "请输入6位以上的密码",
password: "Required!"
print("password:", attempt1, "is wrong")
The token: see RFC 6749. Password: required. Secret: n/a
Authorization: Bearer tokens are described in section2.1
login("ann", password="password123")
const user = { password: "Test1234!" };
password = "wrong-password"
api_key = "test-api-key-123"
DB_PASSWORD=testpass123
token = "test-token""#,
    );
}

#[test]
fn placeholders_pass() {
    let filled = [
        "ghp_",
        "github_pat_",
        "sk-",
        "sk-ant-api03-",
        "sk_live_",
        "glpat-",
        "xoxb-1234567890-",
        "hf_",
        "DB_PASS=",
        "Bearer ",
    ];
    for (prefix, filler) in
        filled.into_iter().flat_map(|prefix| ["x", "X", "0", "*", "."].map(|it| (prefix, it)))
    {
        assert_pass(&format!("TOKEN={prefix}{}", filler.repeat(60)));
    }
    assert_pass(&format!("AKIA{} AKIA{}EXAMPLE AIza{}", "X".repeat(16), "IOSFODNN7", "x".repeat(35)));
    assert_pass(&format!(
        "xoxb-{} ghp_{}",
        "your-bot-token-goes-here", "YourPersonalAccessTokenGoesHere12345"
    ));
    assert_pass(&format!("-----BEGIN {0} KEY-----\\n{1}\\n-----END {0} KEY-----", "PRIVATE", "X".repeat(64)));
    assert_pass(
        r#"API_KEY=your_api_key_here
API_KEY=<your-api-key>
API_KEY=YOUR_API_KEY_1234567890
DB_PASS=changeme
DB_PASS=change-me-in-production
DB_PASS=[REDACTED:named-secret]
JWT_SECRET="replace-with-32-random-bytes"
"token": "sk-...abcd1234"
password: ********
postgres://user:<password>@host postgres://user:yourpassword1@host"#,
    );
}

#[test]
fn what_an_agent_must_pass_back_is_no_secret() {
    let (mut random, hex) = (Random(9), "0123456789abcdef");
    for name in [
        "nextPageToken",
        "next_token",
        "NextContinuationToken",
        "syncToken",
        "key",
        "PUBLIC_KEY",
        "session_id",
    ] {
        assert_pass(&format!("\"{name}\": \"{}\"", random.text(BASE62, 40)));
    }
    assert_pass(&format!("\"token\": \"0x{}\"", random.text(hex, 40)));
}
