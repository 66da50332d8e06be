" Vim syntax for Heddle's .tile files.
if exists('b:current_syntax')
  finish
endif

syntax keyword heddleInclude import
syntax keyword heddleKeyword fn kernel nextgroup=heddleDeclared skipwhite
syntax keyword heddleKeyword const let var static in with async await
syntax keyword heddleConditional if else
syntax keyword heddleRepeat for while grid
syntax keyword heddleStatement break continue return require
syntax keyword heddleType bool i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64 tf32
syntax keyword heddleType f8e4m3 f8e5m2 f8e4m3fnuz f8e5m2fnuz f4e2m1 f8e8m0 i4 u4
syntax keyword heddleConstant true false inf nan new target

" A built-in's name may be shadowed, or be a member's, so only a call is marked.
let s:builtins = '
      \ tiles span reversed index scratch zeros ones full broadcast_to transpose pad reshape concatenate stack
      \ where bitcast abs floor ceil rint reciprocal sqrt rsqrt exp exp2 log log2 log1p sin cos tanh erf maximum
      \ minimum fmax fmin pow cdiv clip isnan isinf sum max min nanmax nanmin mean any all argmax argmin size cumsum
      \ reduce scan take atomic_add atomic_max atomic_min atomic_and atomic_or atomic_xor atomic_exchange atomic_cas
      \ rearrange einsum flip take_along_axis tril triu sort argsort topk prod cumprod erfc expm1 log10 sinh cosh
      \ tan arcsin arccos arctan arctan2 logaddexp trunc sign copysign isfinite fmod fma bitwise_count
      \ len print assert scaled'
execute 'syntax match heddleBuiltin /\%(\%(^\|[^.]\)\.\)\@2<!\<\%(' . join(split(s:builtins), '\|') . '\)\ze\s*(/'
unlet s:builtins

syntax match heddleDeclared /\h\w*/ contained
syntax match heddleAccess /\%(:\s*\)\@8<=\<\%(\%(in\)\?out\%(\s\+strided\)\?\|strided\)\ze\s\+\h/
syntax match heddleNumber /\<\%(0[xX]\x[0-9a-fA-F_]*\|\d[0-9_]*\)\>/
syntax match heddleFloat /\<\d[0-9_]*\%(\.\%(\.\)\@!\%(\d[0-9_]*\)\?\%([eE][-+]\?\d[0-9_]*\)\?\|[eE][-+]\?\d[0-9_]*\)/
syntax match heddleFloat /[.[:alnum:]_]\@1<!\.\d[0-9_]*\%([eE][-+]\?\d[0-9_]*\)\?/
syntax match heddleOperator /\.\.\|=>\|@/
syntax match heddleEscape /\\[nt"'\\]/ contained
syntax region heddleString start=/"/ skip=/\\./ end=/"\|$/ contains=heddleEscape
syntax region heddleComment start=+//+ end=/$/ contains=@Spell
syntax region heddleComment start=+/\*+ end=+\*/+ contains=@Spell
syntax sync ccomment heddleComment

highlight default link heddleInclude Include
highlight default link heddleKeyword Keyword
highlight default link heddleConditional Conditional
highlight default link heddleRepeat Repeat
highlight default link heddleStatement Statement
highlight default link heddleType Type
highlight default link heddleConstant Constant
highlight default link heddleBuiltin Function
highlight default link heddleDeclared Function
highlight default link heddleAccess StorageClass
highlight default link heddleNumber Number
highlight default link heddleFloat Float
highlight default link heddleOperator Operator
highlight default link heddleEscape SpecialChar
highlight default link heddleString String
highlight default link heddleComment Comment

let b:current_syntax = 'heddle'
