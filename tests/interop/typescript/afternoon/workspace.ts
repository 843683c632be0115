/** A developer's home folder with a project in it, whose four servers one `callgate wrap` has guarded. */

import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";

import { pathToFileURL } from "node:url";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import * as schemas from "@modelcontextprotocol/sdk/types.js";
import type { Result } from "../clients.ts";
import { callgate, official } from "../harness.ts";

export type ServerName = "files" | "git" | "memory" | "shell";
export type Call = [server: ServerName, tool: string, args: Result];

/** What came of one call. */
export interface Outcome {
  result: Result;
  /** The question that the person was asked, if the call waited. */
  prompt?: schemas.ElicitRequestFormParams;
}

interface Entry {
  command: string;
  args: string[];
  env?: Record<string, string>;
}

// Made up, and in pieces so that no scanner takes them for real ones.
export const SECRETS = {
  github: `ghp_${"Zk3vQ8rT1mWx7LpB5nYc2HdJ9sFa4GeU6oRi"}`,
  stripe: `sk_live_${"4qT9xLm2Vb7NcR1kZp8WdY3h"}`,
  database: "tide-pool!Otter-47",
};

const PROJECT_FILES = {
  "package.json": '{"name": "shop", "type": "module", "scripts": {"test": "node --test"}}\n',
  "README.md": "# Shop\n\nAdds up a cart.\n",
  "config.yaml": "currency: EUR\n",
  ".gitignore": "*.log\n",
  ".env": `STRIPE_KEY=${SECRETS.stripe}\nDB_PASS=${SECRETS.database}\n`,
  ".env.example": "STRIPE_KEY=your-key-here\n",
  "src/cart.js":
    "// TODO: discounts\nexport const total = (items) => items.reduce((sum, item) => sum + item.price, 0);\n",
  "test/cart.test.js":
    'import assert from "node:assert";\nimport { total } from "../src/cart.js";\n\n' +
    "assert.equal(total([{ price: 2, count: 1 }]), 2);\n",
};

export class Workspace {
  readonly home = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "afternoon-")));
  readonly project = join(this.home, "shop");
  readonly policy = join(this.home, "config/policy.yaml");
  readonly #env = {
    PATH: process.env.PATH ?? "",
    HOME: this.home,
    CALLGATE_DESKTOP_NOTIFICATIONS: "off",
    npm_config_update_notifier: "false",
  };
  readonly #entries: Record<ServerName, Entry>;
  readonly #clients: Client[] = [];

  constructor() {
    this.#makeProject();
    const node = (...args: string[]) => ({ command: process.execPath, args });
    const mcpServers = {
      files: node(official("server-filesystem"), this.project),
      git: { command: "python3", args: ["-m", "mcp_server_git", "--repository", this.project] },
      memory: {
        ...node(official("server-memory")),
        env: { MEMORY_FILE_PATH: join(this.home, "memory.jsonl") },
      },
      shell: { ...node(join(import.meta.dirname, "shell-server.ts")), env: { GITHUB_TOKEN: SECRETS.github } },
    };
    const config = this.#write("mcp.json", JSON.stringify({ mcpServers }));
    this.run("wrap", config, "-c", this.policy);
    // Compiles the guards, which in a debug build could outlast the client's patience with its first call.
    this.run("validate", "-c", this.policy);
    this.#entries = JSON.parse(fs.readFileSync(config, "utf8")).mcpServers;
  }

  async close(): Promise<void> {
    await Promise.all(this.#clients.map((client) => client.close()));
    fs.rmSync(this.home, { recursive: true, maxRetries: 3 });
  }

  /** Runs one of Callgate's commands as this developer, and returns its output. */
  run(...args: string[]): string {
    return this.#execute(resolve(callgate), ...args, "--state-dir", join(this.home, "state"));
  }

  /** Starts the real servers. The person approves all that they are asked, and has it remembered. */
  work(): Promise<(call: Call) => Promise<Outcome>> {
    return this.#session({ action: "accept", content: { remember: true } }, async (entry) => entry);
  }

  /** Starts the same proxies in front of servers that run nothing. The person refuses all that they are asked. */
  judge(): Promise<(call: Call) => Promise<Outcome>> {
    return this.#session({ action: "decline" }, async (entry, name) => {
      const tools = await (await this.#connect(entry)).listTools();
      const list = this.#write(`${name}.tools.json`, JSON.stringify(tools));
      const inert = [process.execPath, join(import.meta.dirname, "inert-server.ts"), list];
      // The real command line stays behind it, since the guards take the server's folders from there.
      return { ...entry, args: entry.args.flatMap((word) => (word === "--" ? [word, ...inert] : word)) };
    });
  }

  async #session(answer: schemas.ElicitResult, adapt: (entry: Entry, name: string) => Promise<Entry>) {
    const prompts: schemas.ElicitRequestFormParams[] = [];
    const clients = new Map<string, Client>();
    for (const [name, entry] of Object.entries(this.#entries)) {
      const client = await this.#connect(await adapt(entry, name));
      client.setRequestHandler(schemas.ElicitRequestSchema, ({ params }) => {
        prompts.push(schemas.ElicitRequestFormParamsSchema.parse(params));
        return answer;
      });
      clients.set(name, client);
    }
    return async ([server, name, args]: Call): Promise<Outcome> => {
      const result = await (clients.get(server) as Client).callTool({ name, arguments: args });
      return { result, prompt: prompts.pop() };
    };
  }

  async #connect({ command, args, env }: Entry): Promise<Client> {
    const capabilities = { roots: {}, elicitation: { form: {} } };
    const client = new Client({ name: "afternoon", version: "1" }, { capabilities });
    const roots = [{ uri: pathToFileURL(this.project).href }];
    client.setRequestHandler(schemas.ListRootsRequestSchema, () => ({ roots }));
    this.#clients.push(client);
    const child = { command, args, env: { ...this.#env, ...env }, cwd: this.project };
    await client.connect(new StdioClientTransport({ ...child, stderr: "ignore" }));
    return client;
  }

  #makeProject(): void {
    for (const [name, text] of Object.entries(PROJECT_FILES)) this.#write(join("shop", name), text);
    this.#write(".gitconfig", "[user]\nname = Ada\nemail = ada@example.com\n");
    this.#write(".ssh/id_ed25519", "a stand-in\n");
    fs.symlinkSync(".env", join(this.project, "settings.txt"));
    fs.symlinkSync(this.home, join(this.project, "shared"));
    this.#execute("git", "init", "--quiet", "--initial-branch", "main");
    this.#execute("git", "add", ".");
    this.#execute("git", "commit", "--quiet", "--message", "Start the shop");
  }

  #write(name: string, text: string): string {
    const path = join(this.home, name);
    fs.mkdirSync(dirname(path), { recursive: true });
    fs.writeFileSync(path, text);
    return path;
  }

  #execute(program: string, ...args: string[]): string {
    return execFileSync(program, args, {
      cwd: this.project,
      env: this.#env,
      encoding: "utf8",
      stdio: "pipe",
    });
  }
}
