@id("staff may read")
permit (principal in Group::"staff", action == Action::"call_tool", resource)
when { context has category && context.category == "read" };

@id("support may refund")
permit (principal in Group::"support", action == Action::"call_tool", resource == Tool::"create_refund")
when { context.arguments has amount && context.arguments has customer };

@id("frozen customers")
@reason("This customer's account is frozen")
forbid (principal, action == Action::"call_tool", resource == Tool::"create_refund")
when { context.arguments has customer && context.arguments.customer in Status::"frozen" };

@id("personal limit")
@approval
@reason("The refund is over the caller's own limit")
forbid (principal, action == Action::"call_tool", resource == Tool::"create_refund")
unless
{
  principal has limit &&
  context.arguments has amount &&
  context.arguments.amount.lessThanOrEqual(principal.limit)
};
