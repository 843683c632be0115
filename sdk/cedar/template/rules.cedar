// Cedar denies whatever no `permit` matches, and a `forbid` wins over every `permit`.
// Each file is judged alone, so each needs a `permit`.
@id("everything else")
permit (principal, action, resource);

// `>` takes only whole numbers, so a price such as 19.99 is compared as a decimal.
// A missing or mistyped `amount` is an error, and an error denies the call.
@id("refund ceiling")
@reason("A refund may be at most 5000")
forbid (principal, action == Action::"call_tool", resource == Tool::"create_refund")
when { context.arguments.amount.greaterThan(decimal("5000.0")) };

@id("large refunds")
@approval
@reason("Outside finance, a refund over 1000 needs approval")
forbid (principal, action == Action::"call_tool", resource == Tool::"create_refund")
when { context.arguments.amount.greaterThan(decimal("1000.0")) }
unless { principal in Group::"finance" };
