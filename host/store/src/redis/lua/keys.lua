-- Lists the live states of one family. The store's capacity bounds the walk.

local family, most, keys = argument(), tonumber(argument()), {}
for _, key in ipairs(named(states, scope .. 's:' .. family, -1)) do
  if #keys == most then
    break
  elseif is_live(states, key) then
    keys[#keys + 1] = string.sub(key, #scope + 3)
  end
end
return reply(keys)
