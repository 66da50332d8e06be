autocmd BufNewFile,BufRead *.tile set filetype=heddle
