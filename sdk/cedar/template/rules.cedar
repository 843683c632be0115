// Cedar denies whatever no `permit` matches, and a `forbid` wins over every `permit`.
@id("everything else")
permit (principal, action, resource);

// A missing or mistyped `amount` is an error, and an error denies the call.
@id("refund ceiling")
@reason("A refund may be at most 5000")
forbid (principal, action == Action::"call_tool", resource == Tool::"create_refund")
when { context.arguments.amount > 5000 };

@id("large refunds")
@approval
@reason("Outside finance, a refund over 1000 needs approval")
forbid (principal, action == Action::"call_tool", resource == Tool::"create_refund")
when { context.arguments.amount > 1000 }
unless { principal in Group::"finance" };
