package ops

import "github.com/berth/berth/api"

const tenant = "/tenants/{tenant}"

// Tenants. All but the first can reach any tenant, and the server's files and credentials.
var (
	GetQuota = Unary[none, api.Quota]{"getQuota",
		"GET", "/quota", Reader, reads, "Say what the caller's tenant may have, and what it has"}
	GetTenantQuota = Unary[api.TenantRequest, api.Quota]{"getTenantQuota",
		"GET", tenant + "/quota", Admin, reads, "Say what a tenant may have, and what it has"}
	SetTenantQuota = Unary[api.QuotaRequest, none]{"setTenantQuota",
		"PUT", tenant + "/quota", Admin, changes, "Replace a tenant's quota"}
	CreateToken = Unary[api.TokenRequest, api.IssuedToken]{"createToken",
		"POST", tenant + "/tokens", Admin, changes, "Make a token, and give its secret for the only time"}
	ListTokens = Unary[api.TenantRequest, api.TokenList]{"listTokens",
		"GET", tenant + "/tokens", Admin, reads, "List a tenant's tokens"}
	RevokeToken = Unary[api.TenantItemRequest, none]{"revokeToken",
		"DELETE", tenant + "/tokens/{name}", Admin, changes, "Refuse a token, and end its open requests"}
	RegisterRepository = Unary[api.RegisterRequest, api.Registration]{"registerRepository",
		"POST", tenant + "/repositories", Admin, changes, "Let a tenant use a repository"}
	ListRepositories = Unary[api.TenantRequest, api.RegistrationList]{"listRepositories",
		"GET", tenant + "/repositories", Admin, reads, "List a tenant's repositories"}
	WithdrawRepository = Unary[api.TenantItemRequest, none]{"withdrawRepository",
		"DELETE", tenant + "/repositories/{name}", Admin, changes, "End a repository's registration"}
)
