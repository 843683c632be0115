version: "1"
default: deny
hide: ["drop_*"]
tools:
  pay:
    rules:
      - name: small
        except: ["group:staff"]
        conditions:
          - {path: args.amount, op: lte, value: 100}
          - any: [{path: 'args.to[*]', op: regex, value: "^a.+"}, {not: {path: caller.id, op: in, value: [bob]}}]
        otherwise: require_approval
      - name: spend
        when: [{path: 'args["to"][0]', op: contains, value: a, optional: true}]
        rate_limit: {max: 500, window: 1d, per: [caller.claims.team], cost: args.amount}
  "*":
    rate_limit: 60/minute
#call
{"amount": 12.5, "to": ["ann"]}
