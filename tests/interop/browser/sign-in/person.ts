/** A person with a browser of their own, whose official MCP clients sign in to the gateway through it. */

import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import {
  Client as CurrentClient,
  StreamableHTTPClientTransport as CurrentHttp,
} from "@modelcontextprotocol/client";
import { type OAuthClientProvider, UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { OAuthClientInformationMixed, OAuthTokens } from "@modelcontextprotocol/sdk/shared/auth.js";
import {
  type ClientCapabilities,
  ToolListChangedNotificationSchema,
} from "@modelcontextprotocol/sdk/types.js";
import type { Page } from "playwright-core";
import { browser, button } from "../fixture.ts";
import { serve } from "./http.ts";

const INFO = { name: "interop", version: "1" };

export class Person {
  readonly page: Page;
  /** How many times one of their clients was told that its tools changed. */
  listChanges = 0;
  readonly #test: TestContext;
  readonly #name: string;
  readonly #auth: OAuthClientProvider;

  static async arrive(test: TestContext, name: string): Promise<Person> {
    const page = await browser.newPage();
    test.after(() => page.close());
    const redirectUrl = await serve(test, () => (_, response) => {
      response.writeHead(200, { "content-type": "text/html" }).end("<h1>Back at the client</h1>");
    });
    return new Person(test, name, page, redirectUrl);
  }

  private constructor(test: TestContext, name: string, page: Page, redirectUrl: string) {
    this.#test = test;
    this.#name = name;
    this.page = page;
    this.#auth = inMemory(redirectUrl, (url) => this.open(url.href));
  }

  /** Connects the 1.x client, which signs in first if it must. It is given no scope. */
  async connect(url: string, capabilities: ClientCapabilities = {}): Promise<Client> {
    const transport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider: this.#auth });
    if (!(await this.#auth.tokens())) {
      const refused = transport();
      await assert.rejects(new Client(INFO).connect(refused), UnauthorizedError);
      await refused.finishAuth(new URL(this.page.url()).searchParams.get("code") ?? "");
    }
    const client = new Client(INFO, { capabilities });
    client.setNotificationHandler(ToolListChangedNotificationSchema, () => {
      this.listChanges++;
    });
    this.#test.after(() => client.close());
    await client.connect(transport());
    return client;
  }

  /** Connects the 2.x client with the token that `connect` got. The person opens each URL that it elicits. */
  async connectModern(url: string): Promise<CurrentClient> {
    const capabilities = { elicitation: { url: {} } };
    const client = new CurrentClient(INFO, { capabilities, versionNegotiation: { mode: "auto" } });
    client.setRequestHandler("elicitation/create", async ({ params }) => {
      assert.ok(params.mode === "url");
      await this.open(params.url);
      return { action: "accept" };
    });
    this.#test.after(() => client.close());
    const authProvider = { token: async () => (await this.#auth.tokens())?.access_token };
    await client.connect(new CurrentHttp(new URL(url), { authProvider }));
    return client;
  }

  /** Opens a URL, and goes through the providers' pages up to `stopAt`. Returns the heading where it ends. */
  async open(url: string, stopAt?: string): Promise<string> {
    await this.page.goto(url);
    for (;;) {
      const heading = await this.page.getByRole("heading").innerText();
      const [, provider, step] = /^(\w+) (login|consent)$/.exec(heading) ?? [];
      if (!step || heading === stopAt) return heading;
      if (step === "login") await this.page.getByLabel("User").fill(`${this.#name}@${provider}`);
      await this.press(step === "login" ? "Log in" : "Approve");
    }
  }

  async press(name: string): Promise<void> {
    await Promise.all([this.page.waitForEvent("load"), this.page.getByRole(...button(name)).click()]);
  }

  pageText(): Promise<string> {
    return this.page.locator("body").innerText();
  }
}

function inMemory(redirectUrl: string, open: (url: URL) => Promise<unknown>): OAuthClientProvider {
  const saved: { client?: OAuthClientInformationMixed; tokens?: OAuthTokens; verifier?: string } = {};
  return {
    redirectUrl,
    clientMetadata: { redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
    clientInformation: () => saved.client,
    saveClientInformation: (client) => void Object.assign(saved, { client }),
    tokens: () => saved.tokens,
    saveTokens: (tokens) => void Object.assign(saved, { tokens }),
    codeVerifier: () => saved.verifier ?? "",
    saveCodeVerifier: (verifier) => void Object.assign(saved, { verifier }),
    redirectToAuthorization: async (url) => void (await open(url)),
  };
}
