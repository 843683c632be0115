version: "1"
auth:
  jwt: {issuer: "https://id.example.com", audience: callgate, jwks: keys.json}
approvals: {approvers: ["group:finance"]}
